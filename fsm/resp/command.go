package resp

import "github.com/tidwall/redcon"

// Args returns texts as the arguments of a command.
func Args(texts ...string) [][]byte {
	args := make([][]byte, len(texts))
	for i, text := range texts {
		args[i] = []byte(text)
	}
	return args
}

// AppendCommand appends the request that the lists of arguments make together.
func AppendCommand(dst []byte, lists ...[][]byte) []byte {
	n := 0
	for _, list := range lists {
		n += len(list)
	}
	dst = redcon.AppendArray(dst, n)
	for _, list := range lists {
		for _, arg := range list {
			dst = redcon.AppendBulk(dst, arg)
		}
	}
	return dst
}
