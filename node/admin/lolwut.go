package admin

import (
	"fmt"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const maxBoats = 9

func init() { register(map[string]handler{"lolwut": (*Admin).lolwut}) }

// lolwut draws a boat for each node.
func (a *Admin) lolwut(out *resp.Writer, args [][]byte) error {
	if len(args) >= 3 && spec.Is(args[1], "version") {
		if _, ok := resp.ParseInt(args[2]); !ok {
			return resp.ErrNotInteger
		}
	}
	var picture strings.Builder
	for _, row := range []string{`   |\   `, `   |_\  `, `~\_|__/~`} {
		picture.WriteString(strings.Repeat(row, min(len(a.cluster.Layout().State.Nodes), maxBoats)) + "\n")
	}
	out.Verbatim(fmt.Sprintf("%s\nFlotilla, answering as Redis ver. %s\n", &picture, RedisVersion))
	return nil
}
