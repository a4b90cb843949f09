package linear

import (
	"slices"
	"strconv"
	"sync"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// The checker's work grows with a key's ops, and doubles with each of unknown fate. So a key is
// replaced once its ops have cost keyBudget, at one for each that was answered.
const (
	keyBudget   = 300
	unknownCost = 60
)

// Keys hands out short-lived keys to any number of goroutines. The zero value is ready.
type Keys struct {
	mu      sync.Mutex
	all     []string
	current map[string]string // By prefix.
	spent   map[string]int    // By key.
}

// Current returns the key with a prefix that is in use now.
func (k *Keys) Current(prefix string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.all == nil {
		k.current, k.spent = map[string]string{}, map[string]int{}
	}
	if key, held := k.current[prefix]; !held || k.spent[key] >= keyBudget {
		k.current[prefix] = prefix + ":" + strconv.Itoa(len(k.all))
		k.all = append(k.all, k.current[prefix])
	}
	return k.current[prefix]
}

// Spend notes an op on a key that Current has returned.
func (k *Keys) Spend(key string, fate harness.Fate) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch fate {
	case harness.Answered:
		k.spent[key]++
	case harness.Unknown:
		k.spent[key] += unknownCost
	}
}

// All returns every key that has been handed out.
func (k *Keys) All() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.all)
}
