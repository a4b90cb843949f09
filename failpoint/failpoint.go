// Package failpoint lets tests stop a node at named points, and break its disk. It does nothing
// unless it is built with the tag failpoints, which a release is not.
package failpoint

// EntryVersionVariable names the environment variable that makes a node pass for another release.
const EntryVersionVariable = "FLOTILLA_FAILPOINT_ENTRY_VERSION"

// DiskVariable names the environment variable that gives a node a folder, on the file system of
// its data, through which a test breaks its disk.
const DiskVariable = "FLOTILLA_FAILPOINT_DISK"

// The files in that folder. A test makes one of the first three to bring that fault about.
const (
	SyncFails = "sync-fails"
	DiskFull  = "full"
	Stalled   = "stalled"
	// SyncFailed holds the id of the last process that was told of a failed sync.
	SyncFailed = "sync-failed"
	// Unsynced is a folder of notes on what a loss of power may undo. Like the page cache, they
	// outlast the process.
	Unsynced = "unsynced"
)

// The notes in Unsynced.
const (
	// DataNote, with an inode and an offset, is a hard link to a file that is unsynced from there on.
	DataNote = "data-%d-%d"
	// NameNote, with a time, is a symbolic link to a path whose folder is unsynced.
	NameNote = "name-%020d"
	// OldSuffix, after a NameNote, is a hard link to the file that had the path before.
	OldSuffix = ".old"
)
