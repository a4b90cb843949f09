package client

import "time"

// SetPatience replaces WaitPatience.
func (a *Admin) SetPatience(d time.Duration) { a.patience = d }
