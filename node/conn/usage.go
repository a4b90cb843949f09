package conn

import "net"

// Usage says whose a connection is, and how many commands it has run.
type Usage struct {
	ID         int64
	Name, Host string
	Commands   int64
}

// Usage returns that of every connection.
func (s *Server) Usage() []Usage {
	conns := s.unordered()
	all := make([]Usage, len(conns))
	for i, c := range conns {
		host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
		c.mu.Lock()
		all[i] = Usage{ID: c.id, Name: c.shown.name, Host: host, Commands: c.shown.commands}
		c.mu.Unlock()
	}
	return all
}
