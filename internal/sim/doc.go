// Package sim holds the simulator, a test that takes generated workflows and
// agents through random faults and checks that every run keeps the promise in
// docs/durability.md. It uses only the public API.
//
// A seed makes one history, which runs on the fake clock of testing/synctest:
//
//   - The generator (generate_test.go) makes a plan. A process builds it into
//     graphs (workflow_test.go, agent_test.go, wait_test.go) that ask a scripted
//     model (model_test.go).
//   - The world (world_test.go) is what outlives a process. It injects faults
//     (fault_test.go), most of them through a saver (saver_test.go).
//   - The driver (driver_test.go) plays the users and the operator
//     (operator_test.go), sends signals and lets time pass (waiting_test.go).
//     It calls the graph itself (direct_test.go) or through a queue
//     (queued*_test.go).
//   - The ledger (ledger*_test.go) is told by nodes, tools and the model what
//     really happened, and by the driver what was asked for. It holds every check.
//
// The survey (survey_test.go) adds up many histories. CONTRIBUTING.md says how to
// run them, and where to add a feature.
//
// Scheduling must not change a history. So every node, tool call and model call
// first waits for a time that depends on the seed and on its name, and only
// one of them is at work at any instant. Saving takes no time.
//
// The crowd (crowd*_test.go) is a second, smaller simulation, for what needs
// several threads or a thread that is not at rest. It shares the saver, the
// faults and the survey, and its book holds its checks. Each life of its process
// has a bubble of its own, whose clock starts afresh and so can step back. Its
// writes without a claim take time, and what the queue does at one instant can
// race, so a seed nearly always gives the same history, but need not.
package sim
