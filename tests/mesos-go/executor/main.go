// An executor on mesos-go's v0 driver, which speaks libprocess.
//
// A task runs until it is killed, or until the file that its data names exists. The executor echoes each framework
// message that is no repetition, exports how many tasks it has been given, and prints each change of its connection.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mesos/mesos-go/api/v0/executor"
	mesos "github.com/mesos/mesos-go/api/v0/mesosproto"
	"github.com/mesos/mesos-go/api/v0/mesosutil"
)

type driver = executor.ExecutorDriver

// The driver calls one method at a time. The lock is for the goroutines of the tasks.
type worker struct {
	sync.Mutex
	launched    int
	running     map[string]bool
	lastMessage string
}

func (w *worker) Registered(_ driver, _ *mesos.ExecutorInfo, framework *mesos.FrameworkInfo, _ *mesos.SlaveInfo) {
	fmt.Println("registered for", framework.GetName())
}

func (w *worker) Reregistered(driver, *mesos.SlaveInfo) { fmt.Println("reregistered") }
func (w *worker) Disconnected(driver)                   { fmt.Println("disconnected") }
func (w *worker) Shutdown(driver)                       {}
func (w *worker) Error(_ driver, message string)        { log.Fatal(message) }

func (w *worker) LaunchTask(d driver, task *mesos.TaskInfo) {
	w.Lock()
	defer w.Unlock()
	w.launched++
	w.running[task.TaskId.GetValue()] = true
	export(fmt.Sprintf(`{"launched": %d}`, w.launched))
	must(d.SendStatusUpdate(mesosutil.NewTaskStatus(task.TaskId, mesos.TaskState_TASK_RUNNING)))
	go func() {
		for _, err := os.Stat(string(task.Data)); err != nil; _, err = os.Stat(string(task.Data)) {
			time.Sleep(20 * time.Millisecond)
		}
		w.end(d, task.TaskId, mesos.TaskState_TASK_FINISHED)
	}()
}

func (w *worker) KillTask(d driver, id *mesos.TaskID) { w.end(d, id, mesos.TaskState_TASK_KILLED) }

func (w *worker) FrameworkMessage(d driver, message string) {
	if message != w.lastMessage {
		w.lastMessage = message
		must(d.SendFrameworkMessage("echo " + message))
	}
}

func (w *worker) end(d driver, id *mesos.TaskID, state mesos.TaskState) {
	w.Lock()
	defer w.Unlock()
	if w.running[id.GetValue()] {
		delete(w.running, id.GetValue())
		must(d.SendStatusUpdate(mesosutil.NewTaskStatus(id, state)))
	}
}

func export(object string) {
	response, err := http.Post(os.Getenv("MESOS_EXPORT_URL"), "application/json", strings.NewReader(object))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		log.Fatal("the export got ", response.Status)
	}
}

func must(_ mesos.Status, err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	flag.Parse()
	// Unlike libmesos, this driver does not read LIBPROCESS_IP itself.
	ip := os.Getenv("LIBPROCESS_IP")
	d, err := executor.NewMesosExecutorDriver(executor.DriverConfig{
		Executor:         &worker{running: map[string]bool{}},
		HostnameOverride: ip,
		BindingAddress:   net.ParseIP(ip),
	})
	if err != nil {
		log.Fatal(err)
	}
	status, err := d.Run()
	must(status, err)
	fmt.Println(status)
}
