package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/client"
)

const (
	sessionCookie  = "session"
	requestTimeout = 30 * time.Second
	shippers       = 4
)

var (
	errSoldOut = errors.New("sold out")
	errTooFast = errors.New("too many requests")
)

type shop struct {
	db       *database
	locks    *client.Client
	limiter  *client.Limiter
	sessions *client.Sessions
	products *client.Cache[product]
	orders   *client.Queue[order]
}

func newShop(c *client.Client, db *database, perUser client.Limit) (*shop, error) {
	limiter, err := client.NewSmoothLimiter(c, "requests", perUser)
	return &shop{
		db: db, locks: c, limiter: limiter,
		sessions: client.NewSessions(c, "shoppers", client.SessionOptions{}),
		products: client.NewCache(c, "products", client.CacheOptions{TTL: time.Minute}, db.product),
		orders:   client.NewQueue[order](c, "orders", client.QueueOptions{}),
	}, err
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /login/{user}", endpoint(s.login))
	mux.Handle("GET /products/{id}", s.forShoppers(func(r *http.Request, _ string) (any, error) {
		return s.products.Get(r.Context(), r.PathValue("id"))
	}))
	mux.Handle("POST /orders/{product}", s.forShoppers(func(r *http.Request, user string) (any, error) {
		id, err := s.buy(r.Context(), order{User: user, Product: r.PathValue("product")})
		return map[string]string{"order": id}, err
	}))
	return mux
}

// login takes the user's word, where a real shop would check a password.
func (s *shop) login(w http.ResponseWriter, r *http.Request) (any, error) {
	fields := map[string]string{"user": r.PathValue("user")}
	id, err := s.sessions.Create(r.Context(), fields)
	if err == nil {
		http.SetCookie(w, &http.Cookie{Name: sessionCookie, Value: id, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	}
	return fields, err
}

// forShoppers lets in those who have a session and keep to the limit.
func (s *shop) forShoppers(serve func(r *http.Request, user string) (any, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		cookie, err := r.Cookie(sessionCookie)
		if err != nil {
			return nil, client.ErrNoSession
		}
		session, err := s.sessions.Get(r.Context(), cookie.Value)
		if err != nil {
			return nil, err
		}
		decision, err := s.limiter.Allow(r.Context(), session["user"])
		if err != nil {
			return nil, err
		} else if !decision.Allowed {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(decision.RetryAfter.Seconds()))))
			return nil, errTooFast
		}
		return serve(r, session["user"])
	}
}

// buy takes one from a product's stock, and has it shipped.
func (s *shop) buy(ctx context.Context, o order) (id string, err error) {
	if err := s.reserve(ctx, o.Product); err != nil {
		return "", err
	}
	ctx = context.WithoutCancel(ctx) // The rest is owed, even if the shopper hangs up.
	if err := s.products.Invalidate(ctx, o.Product); err != nil {
		log.Printf("%s may show its old stock until it expires: %v", o.Product, err)
	}
	if id, err = s.orders.Enqueue(ctx, o); err != nil {
		log.Printf("%+v is reserved, but may not be shipped: %v", o, err)
	}
	return id, err
}

func (s *shop) reserve(ctx context.Context, id string) error {
	lock, err := s.locks.Lock(ctx, "stock:"+id, client.LockOptions{})
	if err != nil {
		return err
	}
	defer lock.Unlock(ctx) //nolint:errcheck // The token has guarded the write, and the lock expires.
	p, err := s.db.product(lock.Context(), id)
	if err != nil {
		return err
	} else if p.Stock == 0 {
		return errSoldOut
	}
	p.Stock--
	return s.db.save(p, lock.Token())
}

// ship works through the orders until ctx ends.
func (s *shop) ship(ctx context.Context) {
	s.orders.Work(ctx, shippers, func(_ context.Context, job client.Job[order]) error {
		s.db.ship(job.ID, job.Value)
		return nil
	})
}

// An endpoint returns what is to be sent as JSON.
type endpoint func(http.ResponseWriter, *http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	body, err := e(w, r.WithContext(ctx))
	if err != nil {
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // It fails only if the shopper has gone.
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, client.ErrNoSession):
		return http.StatusUnauthorized
	case errors.Is(err, client.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, errSoldOut):
		return http.StatusConflict
	case errors.Is(err, errTooFast):
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}
