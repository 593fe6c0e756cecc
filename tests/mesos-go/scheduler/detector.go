package main

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/mesos/mesos-go/api/v0/detector"
	mesos "github.com/mesos/mesos-go/api/v0/mesosproto"
)

// Reports each new run of the master at an address. The driver's own detector compares only pids, and so never
// registers again with a master that has restarted in place.
type restartDetector struct {
	address string
	done    chan struct{}
}

func (d restartDetector) Done() <-chan struct{} { return d.done }
func (d restartDetector) Cancel()               {}

func (d restartDetector) Detect(listener detector.MasterChanged) error {
	go func() {
		for last := ""; ; time.Sleep(100 * time.Millisecond) {
			if master, err := d.leader(); err == nil && master.GetId() != last {
				last = master.GetId()
				listener.OnMasterChanged(master)
			}
		}
	}()
	return nil
}

func (d restartDetector) leader() (*mesos.MasterInfo, error) {
	response, err := http.Get("http://" + d.address + "/state")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var state struct{ Id, Leader string }
	err = json.NewDecoder(response.Body).Decode(&state)
	return &mesos.MasterInfo{Id: &state.Id, Pid: &state.Leader}, err
}
