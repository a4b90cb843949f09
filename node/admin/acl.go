package admin

import (
	"crypto/rand"
	"encoding/hex"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const (
	defaultPasswordBits = 256
	maxPasswordBits     = 4096

	errNoACLFile resp.Error = "ERR Flotilla has no ACL file: the cluster stores each change of a user as it is made"
)

func init() {
	noFile := func(*Admin, *resp.Writer, [][]byte) error { return errNoACLFile }
	register(map[string]handler{
		"acl|setuser": (*Admin).aclSetUser,
		"acl|deluser": (*Admin).aclDelUser,
		"acl|getuser": (*Admin).aclGetUser,
		"acl|list":    (*Admin).aclList,
		"acl|users":   (*Admin).aclUsers,
		"acl|cat":     (*Admin).aclCat,
		"acl|genpass": (*Admin).aclGenPass,
		"acl|dryrun":  (*Admin).aclDryRun,
		"acl|log":     (*Admin).aclLog,
		"acl|save":    noFile,
		"acl|load":    noFile,
	})
}

func writeList(out *resp.Writer, texts []string) {
	out.Array(len(texts))
	writeTexts(out, texts...)
}

func (a *Admin) aclSetUser(out *resp.Writer, args [][]byte) error {
	name, rules := string(args[2]), make([]string, len(args[3:]))
	for i, arg := range args[3:] {
		rules[i] = string(arg)
	}
	// Tried here first, so that an error names a rule as it was given, and not by its hash.
	_, err := a.cluster.Users().Get(name).With(rules)
	if err == nil {
		err = a.cluster.Amend(a.ctx, control.Amendment{Users: []acl.Edit{acl.NewEdit(name, rules...)}})
	}
	if err == nil {
		out.OK()
	}
	return err
}

func (a *Admin) aclDelUser(out *resp.Writer, args [][]byte) error {
	users, deleted := *a.cluster.Users(), map[string]bool{}
	var edits []acl.Edit
	for _, name := range args[2:] {
		if users[string(name)] != nil && !deleted[string(name)] {
			edits, deleted[string(name)] = append(edits, acl.Edit{Name: name, Delete: true}), true
		}
	}
	err := a.cluster.Amend(a.ctx, control.Amendment{Users: edits})
	if err == nil {
		out.Int(len(edits))
	}
	return err
}

func (a *Admin) aclGetUser(out *resp.Writer, args [][]byte) error {
	u := (*a.cluster.Users())[string(args[2])]
	if u == nil {
		out.Null()
		return nil
	}
	writeSelector := func(s *acl.Selector) {
		writeTexts(out, "commands", s.Commands(), "keys", s.Keys(), "channels", s.Channels())
	}
	out.Map(6)
	out.BulkString("flags")
	out.Set(len(u.Flags()))
	writeTexts(out, u.Flags()...)
	out.BulkString("passwords")
	writeList(out, u.Hashes)
	writeSelector(&u.Selectors[0])
	out.BulkString("selectors")
	out.Array(len(u.Selectors) - 1)
	for _, s := range u.Selectors[1:] {
		out.Map(3)
		writeSelector(&s)
	}
	return nil
}

func (a *Admin) aclList(out *resp.Writer, _ [][]byte) error {
	users := *a.cluster.Users()
	out.Array(len(users))
	for _, name := range users.Names() {
		out.BulkString("user " + users[name].String())
	}
	return nil
}

func (a *Admin) aclUsers(out *resp.Writer, _ [][]byte) error {
	writeList(out, a.cluster.Users().Names())
	return nil
}

func (a *Admin) aclCat(out *resp.Writer, args [][]byte) error {
	if len(args) > 3 {
		return spec.SubcommandError(args)
	} else if len(args) == 2 {
		writeList(out, acl.CategoryNames())
		return nil
	}
	category, found := acl.Category(string(args[2]))
	if !found {
		return resp.Error("ERR Unknown category " + spec.Quote(args[2], maxQuotedBytes))
	}
	var names []string
	for _, c := range spec.Listed(a.mode == SentinelMode) {
		if c.Categories&category != 0 {
			names = append(names, c.Name)
		}
	}
	writeList(out, names)
	return nil
}

func (*Admin) aclGenPass(out *resp.Writer, args [][]byte) error {
	bits, isNumber := int64(defaultPasswordBits), true
	if len(args) > 2 {
		bits, isNumber = resp.ParseInt(args[2])
	}
	switch {
	case len(args) > 3:
		return spec.SubcommandError(args)
	case !isNumber:
		return resp.ErrNotInteger
	case bits <= 0 || bits > maxPasswordBits:
		return resp.Error("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096")
	}
	random := make([]byte, (bits+7)/8)
	_, _ = rand.Read(random) // It never fails.
	out.BulkString(hex.EncodeToString(random)[:(bits+3)/4])
	return nil
}

func (a *Admin) aclDryRun(out *resp.Writer, args [][]byte) error {
	u, line := (*a.cluster.Users())[string(args[2])], slices.Clip(args[3:])
	switch command := spec.Lookup(line); {
	case u == nil:
		return resp.Error("ERR User " + spec.Quote(args[2], acl.MaxUserBytes) + " not found")
	case command == nil:
		return resp.Error("ERR Command " + spec.Quote(line[0], maxQuotedBytes) + " not found")
	case !command.Accepts(len(line)):
		return command.ArityError()
	default:
		if denial := u.Check(command, line); denial != nil {
			out.BulkString(denial.Explain(true))
		} else {
			out.OK()
		}
	}
	return nil
}
