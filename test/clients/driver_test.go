package clients

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/child"
)

const (
	// callTimeout ends a hang. A first call also waits for its interpreter to start.
	callTimeout = 5 * time.Minute
	// shownOutputBytes is how much of a program's output a failure shows.
	shownOutputBytes = 8 << 10
)

// spawn runs a program until the test ends, and shows the end of its output if the test fails.
func spawn(t *testing.T, cmd *exec.Cmd) {
	log := must(os.Create(filepath.Join(t.TempDir(), "output")))(t)
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.Env = append(cmd.Environ(), "PYTHONDONTWRITEBYTECODE=1")
	process := must(child.Start(cmd))(t)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			output := must(os.ReadFile(log.Name()))(t)
			t.Logf("%s printed:\n%s", cmd, output[max(0, len(output)-shownOutputBytes):])
		}
	})
}

// A driver is a program in another language that calls a library on request. A request is a line
// of JSON, such as ["get", "k"], and so is its answer: {"result": ["v"]} or {"error": "why"}.
type driver struct {
	requests *json.Encoder
	answers  *json.Decoder
	pipe     *os.File
}

func drive(t *testing.T, program string, args ...string) *driver {
	cmd := exec.Command(program, args...)
	ours, theirs, err := os.Pipe()
	require.NoError(t, err)
	defer theirs.Close()
	t.Cleanup(func() { ours.Close() })
	cmd.Stdout = theirs
	requests := must(cmd.StdinPipe())(t)
	spawn(t, cmd)
	return &driver{json.NewEncoder(requests), json.NewDecoder(ours), ours}
}

func (d *driver) call(request ...string) ([]string, error) {
	if err := d.send(request...); err != nil {
		return nil, err
	}
	return d.receive()
}

func (d *driver) send(request ...string) error { return d.requests.Encode(request) }

func (d *driver) receive() ([]string, error) {
	var answer struct {
		Result []string
		Error  *string
	}
	if err := d.pipe.SetReadDeadline(time.Now().Add(callTimeout)); err != nil {
		return nil, err
	}
	if err := d.answers.Decode(&answer); err != nil {
		return nil, err
	}
	if answer.Error != nil {
		return nil, errors.New(*answer.Error)
	}
	return answer.Result, nil
}

// count makes a request whose result is one number.
func (d *driver) count(t *testing.T, request string) int {
	t.Helper()
	return must(strconv.Atoi(must(d.call(request))(t)[0]))(t)
}

func (d *driver) useTypes() ([]string, error) { return d.call("useTypes") }

func (d *driver) pipeline(keys []string) ([]string, error) {
	return d.call(append([]string{"pipeline"}, keys...)...)
}

func (d *driver) scan() ([]string, error) { return d.call("scan") }

func (d *driver) set(key, value string) error {
	_, err := d.call("set", key, value)
	return err
}

func (d *driver) get(key string) (string, error) {
	result, err := d.call("get", key)
	if err != nil {
		return "", err
	}
	return result[0], nil
}
