package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/client"
)

// Against the cluster of `flotilla dev`, the address in these examples is "127.0.0.1:7001".
func ExampleClient_Lock() {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{exampleAddr()}})
	defer rdb.Close()
	ctx, c := context.Background(), client.New(rdb)

	lock, err := c.Lock(ctx, "invoice:42", client.LockOptions{})
	if err != nil {
		log.Print(err)
		return
	}
	// Work under lock.Context(), and send lock.Token() along with each write.
	_, err = c.TryLock(ctx, "invoice:42", client.LockOptions{})
	fmt.Println("held:", errors.Is(err, client.ErrLocked))
	fmt.Println("unlocked:", lock.Unlock(ctx) == nil)
	// Output:
	// held: true
	// unlocked: true
}

func ExampleLimiter() {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{exampleAddr()}})
	defer rdb.Close()

	logins, err := client.NewSmoothLimiter(client.New(rdb), "logins", client.Limit{Count: 1, Period: time.Hour, Burst: 2})
	if err != nil {
		log.Print(err)
		return
	}
	for range 3 {
		decision, err := logins.Allow(context.Background(), "user:7")
		fmt.Println(decision.Allowed, decision.Remaining, decision.RetryAfter.Round(time.Hour), err)
	}
	// Output:
	// true 1 0s <nil>
	// true 0 0s <nil>
	// false 0 1h0m0s <nil>
}

func ExampleSessions() {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{exampleAddr()}})
	defer rdb.Close()
	ctx, sessions := context.Background(), client.NewSessions(client.New(rdb), "web", client.SessionOptions{TTL: time.Hour})

	id, err := sessions.Create(ctx, map[string]string{"user": "7"})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(sessions.Get(ctx, id))
	fmt.Println(sessions.Destroy(ctx, id))
	_, err = sessions.Get(ctx, id)
	fmt.Println(errors.Is(err, client.ErrNoSession))
	// Output:
	// map[user:7] <nil>
	// <nil>
	// true
}

func ExampleCache() {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{exampleAddr()}})
	defer rdb.Close()
	ctx, database := context.Background(), map[string]int{"tea": 450}

	prices := client.NewCache(client.New(rdb), "prices", client.CacheOptions{}, func(_ context.Context, product string) (int, error) {
		fmt.Println("loading", product)
		if cents, found := database[product]; found {
			return cents, nil
		}
		return 0, client.ErrNotFound
	})
	fmt.Println(prices.Get(ctx, "tea"))
	fmt.Println(prices.Get(ctx, "tea"))

	database["tea"] = 500
	if err := prices.Invalidate(ctx, "tea"); err != nil {
		log.Print(err)
		return
	}
	fmt.Println(prices.Get(ctx, "tea"))
	// Output:
	// loading tea
	// 450 <nil>
	// 450 <nil>
	// loading tea
	// 500 <nil>
}

func ExampleQueue() {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{exampleAddr()}})
	defer rdb.Close()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()

	type email struct{ Subject string }
	emails := client.NewQueue[email](client.New(rdb), "emails", client.QueueOptions{Backoff: 10 * time.Millisecond})
	if _, err := emails.Enqueue(ctx, email{Subject: "Welcome"}); err != nil {
		log.Print(err)
		return
	}
	emails.Work(ctx, 8, func(_ context.Context, job client.Job[email]) error {
		fmt.Println(job.Value.Subject, "attempt", job.Attempt)
		if job.Attempt == 1 {
			return errors.New("the mail server is busy")
		}
		stop()
		return nil
	})
	// Output:
	// Welcome attempt 1
	// Welcome attempt 2
}
