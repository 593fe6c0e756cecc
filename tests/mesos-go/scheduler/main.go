// A scheduler on mesos-go's v0 driver, which speaks libprocess. It prints a line for each event, and reads commands:
//
//	run ID WORDS...   launches a shell command
//	give ID FILE      launches a task on the executor, which runs until FILE exists
//	kill ID
//	message TEXT      sends the executor a framework message
//	reconcile
//
// At the end of its input it tears the framework down.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/gogo/protobuf/proto"
	"github.com/mesos/mesos-go/api/v0/auth"
	"github.com/mesos/mesos-go/api/v0/auth/sasl"
	"github.com/mesos/mesos-go/api/v0/detector"
	mesos "github.com/mesos/mesos-go/api/v0/mesosproto"
	"github.com/mesos/mesos-go/api/v0/mesosutil"
	"github.com/mesos/mesos-go/api/v0/scheduler"
)

var (
	master    = flag.String("master", "", "HOST:PORT or a zk:// URL")
	follow    = flag.Bool("follow_restarts", false, "register again when the master at HOST:PORT restarts")
	program   = flag.String("executor", "", "the executor's path on the agent")
	principal = flag.String("principal", "", "authenticate as this principal, with the secret in $SECRET")
)

type driver = scheduler.SchedulerDriver

var executorID = mesosutil.NewExecutorID("worker")

type framework struct {
	sync.Mutex
	waiting []*mesos.TaskInfo
	// The agent of the latest launch.
	agent *mesos.SlaveID
}

func (f *framework) Registered(_ driver, id *mesos.FrameworkID, master *mesos.MasterInfo) {
	fmt.Println("registered as", id.GetValue(), "with", master.GetId())
}

func (f *framework) Reregistered(_ driver, master *mesos.MasterInfo) {
	fmt.Println("reregistered with", master.GetId())
}

func (f *framework) Disconnected(driver)                   { fmt.Println("disconnected") }
func (f *framework) OfferRescinded(driver, *mesos.OfferID) {}
func (f *framework) SlaveLost(driver, *mesos.SlaveID)      { fmt.Println("agent lost") }
func (f *framework) Error(_ driver, message string)        { fmt.Println("error", message) }

func (f *framework) ExecutorLost(_ driver, id *mesos.ExecutorID, _ *mesos.SlaveID, status int) {
	fmt.Println("executor", id.GetValue(), "exited with", status)
}

func (f *framework) StatusUpdate(_ driver, status *mesos.TaskStatus) {
	fmt.Println(status.TaskId.GetValue(), status.GetState(), status.GetSource(), status.GetMessage())
}

func (f *framework) FrameworkMessage(_ driver, id *mesos.ExecutorID, _ *mesos.SlaveID, message string) {
	fmt.Println(id.GetValue(), "says", message)
}

// A launch without tasks declines the offer. Each new task revives them.
func (f *framework) ResourceOffers(d driver, offers []*mesos.Offer) {
	f.Lock()
	defer f.Unlock()
	for _, offer := range offers {
		for _, task := range f.waiting {
			task.SlaveId, f.agent = offer.SlaveId, offer.SlaveId
		}
		check(d.LaunchTasks([]*mesos.OfferID{offer.Id}, f.waiting, &mesos.Filters{RefuseSeconds: proto.Float64(3600)}))
		f.waiting = nil
	}
}

func (f *framework) obey(d driver, line string) {
	f.Lock()
	defer f.Unlock()
	verb, rest, _ := strings.Cut(line, " ")
	id, detail, _ := strings.Cut(rest, " ")
	task := mesosutil.NewTaskInfo(id, mesosutil.NewTaskID(id), nil, []*mesos.Resource{
		mesosutil.NewScalarResource("cpus", 0.1),
		mesosutil.NewScalarResource("mem", 32),
	})
	switch verb {
	case "run":
		task.Command = mesosutil.NewCommandInfo(detail)
		f.launch(d, task)
	case "give":
		task.Executor = mesosutil.NewExecutorInfo(executorID, mesosutil.NewCommandInfo("exec "+*program+" -logtostderr"))
		task.Data = []byte(detail)
		f.launch(d, task)
	case "kill":
		check(d.KillTask(task.TaskId))
	case "message":
		check(d.SendFrameworkMessage(executorID, f.agent, rest))
	case "reconcile":
		check(d.ReconcileTasks(nil))
	default:
		log.Fatalf("%q is no command", verb)
	}
}

func (f *framework) launch(d driver, task *mesos.TaskInfo) {
	f.waiting = append(f.waiting, task)
	check(d.ReviveOffers())
}

// Calls fail while there is no master, which is no reason to stop.
func check(_ mesos.Status, err error) {
	if err != nil {
		log.Print(err)
	}
}

func configure(f *framework) scheduler.DriverConfig {
	loopback := net.IPv4(127, 0, 0, 1)
	info := mesosutil.NewFrameworkInfo("", "mesos-go", nil)
	info.Checkpoint, info.FailoverTimeout = proto.Bool(true), proto.Float64(600)
	config := scheduler.DriverConfig{
		Scheduler: f, Framework: info, Master: *master, HostnameOverride: "localhost", BindingAddress: loopback,
	}
	if *follow {
		config.NewDetector = func() (detector.Master, error) { return restartDetector{address: *master}, nil }
	}
	if *principal != "" {
		info.Principal = principal
		config.Credential = &mesos.Credential{Principal: principal, Secret: proto.String(os.Getenv("SECRET"))}
		config.WithAuthContext = func(ctx context.Context) context.Context {
			return sasl.WithBindingAddress(auth.WithLoginProvider(ctx, sasl.ProviderName), loopback)
		}
	}
	return config
}

func main() {
	flag.Parse()
	f := &framework{}
	d, err := scheduler.NewMesosSchedulerDriver(configure(f))
	if err == nil {
		_, err = d.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		f.obey(d, lines.Text())
	}
	check(d.Stop(false))
}
