package ledger

import (
	"math"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/stack"
)

// A room is the smaller card that one scope sees under Headroom. It is charged for what the scope's own calls take
// from the driver, slabs and warm-ups included, until anybody frees that. Older memory makes room only if the
// scope's own call frees it, so that nothing which another test does moves it.

// Room is the record of such a card. Only the ledger may touch it between Shrink and Restore.
type Room struct {
	Headroom int64
	Devices  []DeviceRoom // by ordinal

	Refusals []Refusal // the first few, and the latest
	Unlisted int       // how many others there were
	MostHeld int64     // that it was charged for at once, on all devices
	Doubt    *doubt.Doubt

	scope   *Scope
	start   uint64 // by the ledger's clock
	charged map[*entry]bool
	holders map[holder]Amount
	held    int64
}

// DeviceRoom is one device of a Room.
type DeviceRoom struct {
	ReallyFree int64 // at the start; if that is less than the headroom, the device is left alone
	HeldBefore int64 // by the process, at the start

	Used      bool  // the scope has allocated on it, or asked about it
	LeastLeft int64 // here, or in a tighter room around the same call

	left, claimed int64
}

// Refusal is an allocation that did not fit.
type Refusal struct {
	Site   *stack.Site
	Size   int64
	Device int
	Times  int // how often the same was refused; the rest is of the last time

	By      *Room // the tightest around the call
	Left    int64
	Holders []Share // of what By was charged for on the device, in no order
}

const maxRefusals = 10

type holder struct {
	site   *stack.Site
	device int16
}

// claim holds room for an allocation between the decision that it fits and its entry.
type claim struct {
	rooms  []*Room
	device int
	bytes  int64
}

type shrinking struct {
	rooms  []*Room
	claims map[uintptr]claim // by thread
}

// takesRoom reports whether a full card would refuse the kind. It would page managed memory out instead,
// imported memory is there already, and a block lies in a slab.
func (k Kind) takesRoom() bool {
	return k == Plain || k == Array || k == Pooled || k == Graphed || k == Virtual
}

// Shrinks reports whether the room changes anything on a device.
func (r *Room) Shrinks(device int) bool { return r.Headroom <= r.Devices[device].ReallyFree }

// Shrink gives a scope a room until Restore. Of each device it needs ReallyFree and HeldBefore.
func (l *Ledger) Shrink(s *Scope, headroom int64, devices []DeviceRoom) *Room {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range devices {
		devices[i].left, devices[i].LeastLeft = headroom, headroom
	}
	r := &Room{
		Headroom: headroom, Devices: devices,
		scope: s, start: l.clock, charged: map[*entry]bool{}, holders: map[holder]Amount{},
	}
	l.rooms = append(l.rooms, r)
	return r
}

// Restore ends a room. It must come before its scope closes.
func (l *Ledger) Restore(r *Room) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rooms = without(l.rooms, r)
	r.charged, r.holders = nil, nil
}

// owns reports whether a call is surely for the room's scope. If it only may be, the room has a doubt.
func (r *Room) owns(o ownership) bool {
	relation := o.relationTo(r.scope)
	isUncertain := relation == OwnShared || relation == Maybe && !r.scope.paused
	if isUncertain {
		r.doubt(doubt.StrayRoom)
	}
	return relation == Own
}

func (r *Room) doubt(cause doubt.Cause) {
	if r.Doubt == nil {
		r.Doubt = doubt.Of(cause)
	}
}

// roomsAround returns the rooms that limit a call on a device.
func (l *Ledger) roomsAround(o ownership, device int) (around []*Room) {
	for _, r := range l.rooms {
		isDevice := 0 <= device && device < len(r.Devices)
		if !isDevice || !r.owns(o) {
			continue
		}
		r.Devices[device].Used = true
		if r.Shrinks(device) {
			around = append(around, r)
		}
	}
	return around
}

// tightest returns the one of some rooms that has the least free on a device, and how much that is.
func tightest(rooms []*Room, device int) (tight *Room, free int64) {
	for _, r := range rooms {
		d := &r.Devices[device]
		if tight == nil || d.left-d.claimed < free {
			tight, free = r, d.left-d.claimed
		}
	}
	return tight, max(free, 0)
}

// SmallerCard returns what a call is to be told of its device's free and total memory, given the real figures.
func (l *Ledger) SmallerCard(c *Call, free, total int64) (int64, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	around := l.roomsAround(l.owner(c), c.Device)
	if len(around) == 0 {
		return free, total
	}
	_, left := tightest(around, c.Device)
	free = min(free, left)
	for _, r := range around {
		total = min(total, r.Headroom+r.Devices[c.Device].HeldBefore)
	}
	return free, max(total, free)
}

// Claim returns nil if an allocation fits, and then holds room for it until its entry is made or Unclaim.
func (l *Ledger) Claim(c *Call, bytes int64) *Refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	around := l.roomsAround(l.owner(c), c.Device)
	tight, free := tightest(around, c.Device)
	if tight != nil && bytes > free {
		refusal := Refusal{
			Site: c.Site, Size: bytes, Device: c.Device, By: tight, Left: free, Holders: tight.holdersOn(c.Device),
		}
		for _, r := range around {
			r.list(refusal)
		}
		return &refusal
	}
	l.unclaim(c.Thread)
	for _, r := range around {
		r.Devices[c.Device].claimed += bytes
	}
	l.claims[c.Thread] = claim{around, c.Device, bytes}
	return nil
}

// Unclaim is for a thread whose allocating call has returned.
func (l *Ledger) Unclaim(thread uintptr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unclaim(thread)
}

func (l *Ledger) unclaim(thread uintptr) {
	held := l.claims[thread]
	delete(l.claims, thread)
	for _, r := range held.rooms {
		if r.charged != nil { // or it has been restored, and is the check's to read
			r.Devices[held.device].claimed -= held.bytes
		}
	}
}

func (r *Room) holdersOn(device int) (shares []Share) {
	for h, amount := range r.holders {
		if int(h.device) == device {
			shares = append(shares, Share{amount, h.site})
		}
	}
	return shares
}

func (r *Room) list(refusal Refusal) {
	same := slices.IndexFunc(r.Refusals, func(old Refusal) bool {
		return old.Site == refusal.Site && old.Size == refusal.Size && old.Device == refusal.Device
	})
	refusal.Times = 1
	switch {
	case same >= 0:
		refusal.Times += r.Refusals[same].Times
		r.Refusals[same] = refusal
	case len(r.Refusals) < maxRefusals:
		r.Refusals = append(r.Refusals, refusal)
	default:
		r.Unlisted += r.Refusals[maxRefusals-1].Times
		r.Refusals[maxRefusals-1] = refusal
	}
}

// chargeRooms follows a new entry.
func (l *Ledger) chargeRooms(c *Call, o ownership, e *entry) {
	if len(l.rooms) == 0 || !e.kind.takesRoom() {
		return
	}
	l.unclaim(c.Thread)
	around := l.roomsAround(o, c.Device)
	least := int64(math.MaxInt64)
	for _, r := range around {
		r.charged[e] = true
		r.change(e, 1)
		least = min(least, r.Devices[c.Device].left)
	}
	for _, r := range around {
		d := &r.Devices[c.Device]
		d.LeastLeft = min(d.LeastLeft, least)
		if least < 0 {
			r.doubt(doubt.Overdrawn)
		}
	}
}

// refundRooms follows an entry that leaves the device.
func (l *Ledger) refundRooms(e *entry) {
	for _, r := range l.rooms {
		if r.charged[e] {
			delete(r.charged, e)
			r.change(e, -1)
		}
	}
}

// change charges the room for an entry, or with a sign of -1 refunds that.
func (r *Room) change(e *entry, sign int) {
	by := Amount{sign, int64(sign) * e.size}
	key := holder{e.site, e.device}
	r.holders[key] = r.holders[key].Plus(by)
	if r.holders[key].Count == 0 {
		delete(r.holders, key)
	}
	r.Devices[e.device].left -= by.Bytes
	r.held += by.Bytes
	r.MostHeld = max(r.MostHeld, r.held)
}

// MakeRoom follows a free. If the memory is older than a room around the call, that room grows.
// A Freed with only its exported fields stands for memory that is older than the ledger.
func (l *Ledger) MakeRoom(c *Call, freed Freed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.makeRoom(l.owner(c), freed)
}

func (l *Ledger) makeRoom(o ownership, freed Freed) {
	if !freed.Kind.takesRoom() {
		return
	}
	for _, r := range l.rooms {
		if freed.seq <= r.start && !freed.isOfAnotherCheck(r.scope) && r.owns(o) {
			r.Devices[freed.Device].left += freed.Size
		}
	}
}

// isOfAnotherCheck reports whether an open scope that is unrelated to s made the entry.
func (f Freed) isOfAnotherCheck(s *Scope) bool {
	if f.origin == nil {
		return false
	}
	maker := f.origin.nearest()
	return !s.Within(maker) && !maker.Within(s)
}

// DoubtRooms gives a doubt to the rooms that a call may be for, or for nil to all.
func (l *Ledger) DoubtRooms(c *Call, cause doubt.Cause) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var o ownership
	if c != nil {
		o = l.owner(c)
	}
	for _, r := range l.rooms {
		if c == nil || r.owns(o) {
			r.doubt(cause)
		}
	}
}
