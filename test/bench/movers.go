package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

const (
	// movePatience is there to end a hang.
	movePatience = 15 * time.Minute
	// migratePipeline is more than any slot holds, so redis-cli needs one MIGRATE for each.
	migratePipeline = 1000
	lastSlot        = slots.Count - 1
)

// A mover gives the first count slots, which have one owner, to the owner of the last slot, and
// returns once that is done. They are the first because redis-cli offers no other choice.
type mover func(count int) error

func firstSlots(count int) slots.Ranges { return slots.Ranges{{0, uint16(count - 1)}} }

// moveFirstSlots has Flotilla give the first count slots to the shard that owns another.
func moveFirstSlots(addr string, count int, beside uint16) error {
	ctx, cancel := context.WithTimeout(context.Background(), movePatience)
	defer cancel()
	admin := client.NewAdmin(addr)
	defer admin.Close()
	status, err := admin.Status(ctx)
	if err != nil {
		return err
	}
	for _, shard := range status.Shards {
		if !shard.Slots.Set().Has(beside) {
			continue
		}
		plan, err := admin.Reshard(ctx, api.Reshard{Slots: firstSlots(count), To: &shard.ID}, client.Apply)
		if err != nil {
			return err
		}
		job, err := admin.WaitJob(ctx, plan.Job, nil)
		if err == nil && job.SlotsMoved != count {
			err = fmt.Errorf("the job moved %d slots rather than %d", job.SlotsMoved, count)
		}
		return err
	}
	return fmt.Errorf("no shard has slot %d", beside)
}

// move is the cluster's mover.
func (c *redisCluster) move(count int) error {
	ctx := context.Background()
	from, to := c.nodes[0].client.ClusterMyID(ctx), c.nodes[c.masters-1].client.ClusterMyID(ctx)
	program, err := oracle.Redis88.Program("redis-cli")
	if err := errors.Join(err, from.Err(), to.Err()); err != nil {
		return err
	}
	cmd := exec.Command(program, "--cluster", "reshard", c.nodes[0].Addr, "--cluster-yes",
		"--cluster-from", from.Val(), "--cluster-to", to.Val(),
		"--cluster-slots", strconv.Itoa(count), "--cluster-pipeline", strconv.Itoa(migratePipeline))
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	if err := process.Wait(movePatience); err != nil {
		const shownBytes = 1000
		return fmt.Errorf("redis-cli: %w\n%s", err, output.Bytes()[max(0, output.Len()-shownBytes):])
	}
	return nil
}
