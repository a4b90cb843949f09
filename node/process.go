package node

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"github.com/flotilla-kv/flotilla/node/settings"
)

// inFolder resolves a path as Redis does, whose working directory is its data folder.
func inFolder(v *settings.Values, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(v.Dir, path)
}

// A logFile is opened for each line, so that it can be rotated by renaming it.
type logFile string

func (path logFile) Write(line []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(line)
}

// newLog returns the node's log, whose level follows the settings.
func newLog(current *settings.Current) (*slog.Logger, error) {
	options, v := &slog.HandlerOptions{Level: current}, current.Load()
	if v.LogFile == "" {
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	}
	file := logFile(inFolder(v, v.LogFile))
	if err := os.MkdirAll(v.Dir, 0o700); err != nil {
		return nil, err
	}
	_, err := file.Write(nil)
	return slog.New(slog.NewTextHandler(file, options)), err
}

// writePIDFile does its best: a stock redis.conf names a file that only root may write.
func writePIDFile(v *settings.Values, log *slog.Logger) (remove func()) {
	if v.PIDFile == "" {
		return func() {}
	}
	path := inFolder(v, v.PIDFile)
	if err := os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644); err != nil {
		log.Warn("cannot write the pidfile", "error", err)
		return func() {}
	}
	return func() { _ = os.Remove(path) }
}
