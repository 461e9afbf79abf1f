package shell

import "errors"

// Confined is the sandbox that has Linux hold commands to the workspace and the agent's rules. A
// command also reads the system's programs and libraries, and has a temporary directory of its own.
//
// It uses bubblewrap, or else Landlock, which needs Linux 6.12 and cannot make exceptions inside a directory.
// If neither works, or a rule cannot be enforced, the agent's build fails.
type Confined struct {
	// Network gives commands this machine's network, with its loopback ports.
	Network bool

	// Read lists more paths of the host for commands to read, such as a toolchain.
	Read []string

	// Hide lists paths of the host that commands must neither reach nor make, even if they
	// are in the workspace or among those to read.
	Hide []string

	// Databases lists files to hide as [checkpoint.OpenFiles] always are, such as another process's.
	// Unlike with Hide or a rule, one that is missing leaves its directory open to new names.
	Databases []string

	// By is the only mechanism to use. The default is whichever works.
	By Mechanism
}

// A Mechanism is a way of confining commands.
type Mechanism string

// The mechanisms.
const (
	Bubblewrap Mechanism = "bubblewrap"
	Landlock   Mechanism = "Landlock"
)

// ErrNoConfinement says that this machine cannot confine commands. Use a [Prefix], or choose [Unconfined].
var ErrNoConfinement = errors.New("commands cannot be confined here, so none will run until you choose a command prefix or no confinement")
