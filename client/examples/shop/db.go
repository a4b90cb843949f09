package main

import (
	"context"
	"errors"
	"sync"

	"github.com/flotilla-kv/flotilla/client"
)

var errSuperseded = errors.New("the product's lock has a newer holder")

type product struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
	Stock int    `json:"stock"`
}

type order struct {
	User    string `json:"user"`
	Product string `json:"product"`
}

// A database stands in for the shop's own, which all its processes would share.
type database struct {
	mu       sync.Mutex
	products map[string]product
	tokens   map[string]int64 // The greatest that each product was saved with.
	shipped  map[string]order
}

func newDatabase(products ...product) *database {
	db := &database{products: map[string]product{}, tokens: map[string]int64{}, shipped: map[string]order{}}
	for _, p := range products {
		db.products[p.ID] = p
	}
	return db
}

func (db *database) product(_ context.Context, id string) (product, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	p, found := db.products[id]
	if !found {
		return p, client.ErrNotFound
	}
	return p, nil
}

// save is UPDATE products SET ..., token = $token WHERE id = $id AND token <= $token.
func (db *database) save(p product, token int64) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if token < db.tokens[p.ID] {
		return errSuperseded
	}
	db.products[p.ID], db.tokens[p.ID] = p, token
	return nil
}

// ship goes by the order's id, so it does no harm if a job runs twice.
func (db *database) ship(id string, o order) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.shipped[id] = o
}
