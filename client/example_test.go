package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
)

// This moves a thousand slots to a new shard, and waits until they are there. Against the
// cluster of `flotilla dev`, the address is "127.0.0.1:7001".
func ExampleAdmin_Reshard() {
	addr, stop := exampleCluster()
	defer stop()

	ctx := context.Background()
	admin := client.NewAdmin(addr)
	defer admin.Close()

	plan, err := admin.Reshard(ctx, api.Reshard{Slots: slots.Ranges{{0, 999}}}, client.Apply)
	if err != nil {
		log.Print(err)
		return
	}
	job, err := admin.WaitJob(ctx, plan.Job, func(job api.Job) {
		log.Printf("%d of %d keys", job.Keys, job.TotalKeys)
	})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(job.State, "after moving", job.SlotsMoved, "slots")
	// Output: done after moving 1000 slots
}
