package ledger

import (
	"math"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
)

// A room is the smaller card that one scope sees under Headroom. It is charged for what the scope's own calls take
// from the driver, slabs and warm-ups included, until anybody frees that. Older memory makes room only if the
// scope's own call frees it, so that nothing which another test does moves it.

// Room is the record of such a card. Only the ledger may touch it between Shrink and Restore.
type Room struct {
	Headroom int64
	Devices  []DeviceRoom // by ordinal

	Refusals   []Refusal // the first few, and the latest
	Unlisted   int       // how many others there were
	MostHeld   int64     // that it was charged for at once, on all devices
	LeftOut    int       // calls that saw the real card only because the scope takes no strays
	OthersSlab bool      // a pool took a slab that the room was not charged for
	Doubt      *doubt.Doubt

	scope    *Scope
	start    uint64 // by the ledger's clock
	restored bool
	noticed  bool              // see RoomUse
	charged  map[*entry]bool   // the live entries that it has paid for
	holders  map[holder]Amount // the same, added up
	held     int64             // and their bytes
}

// DeviceRoom is one device of a Room.
type DeviceRoom struct {
	ReallyFree int64 // at the start; if that is less than the headroom, the device is left alone
	HeldBefore int64 // by the process, at the start

	Used      bool  // the scope has allocated on it, or asked about it
	LeastLeft int64 // here, or in a tighter room around this one

	left    int64 // the headroom, less what is charged, plus the older memory that was freed
	claimed int64 // the part of that which is held for calls under way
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

// TakesRoom reports whether a full card would refuse the kind. It would page managed memory out instead,
// imported memory is there already, and a block lies in a slab.
func (k Kind) TakesRoom() bool {
	return k == Plain || k == Array || k == Pooled || k == Graphed || k == Virtual
}

// Shrinks reports whether the room changes anything on a device.
func (r *Room) Shrinks(device int) bool { return r.Headroom <= r.Devices[device].ReallyFree }

// WasBypassed reports whether a scope's peak exceeded the headroom by memory that the room was not charged for.
func (r *Room) WasBypassed(peak int64) bool {
	return r.Shrinks(0) && peak > max(r.Headroom, r.MostHeld)
}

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
	s.room = r
	return r
}

// Restore ends a room. It must come before its scope closes.
func (l *Ledger) Restore(r *Room) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rooms = without(l.rooms, r)
	r.scope.room = nil
	r.restored = true
	r.charged, r.holders = nil, nil
}

// ownsOrDoubts reports whether a call is surely for the room's scope. If it only may be, the room gets a doubt.
func (r *Room) ownsOrDoubts(o ownership) bool {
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

// roomsNear returns, outermost first, at least the rooms that a call may be for. Beside
// many rooms it leaves out those of unrelated scopes, or each call would have to look at all.
func (l *Ledger) roomsNear(o ownership) (near []*Room) {
	if o.group != nil || len(l.rooms) <= int(o.scope.depth)+1 {
		return l.rooms
	}
	for s := o.scope; s != nil; s = s.parent {
		if s.room != nil {
			near = append(near, s.room)
		}
	}
	slices.Reverse(near)
	return near
}

// roomsAround returns the rooms that limit a call on a device.
func (l *Ledger) roomsAround(o ownership, device int) (around []*Room) {
	for _, r := range l.roomsNear(o) {
		isDevice := 0 <= device && device < len(r.Devices)
		if !isDevice || !r.ownsOrDoubts(o) {
			continue
		}
		r.Devices[device].Used = true
		if r.Shrinks(device) {
			around = append(around, r)
		}
	}
	return around
}

func (l *Ledger) countLeftOut(o ownership) {
	if !o.mayBeLeftOut {
		return
	}
	for _, r := range l.rooms {
		s := r.scope
		if s.takesNoStrays && !s.paused && o.relationTo(s) == Anothers {
			r.LeftOut++
		}
	}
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
	o := l.owner(c)
	l.countLeftOut(o)
	around := l.roomsAround(o, c.Device)
	if len(around) == 0 {
		return free, total
	}
	noteNoticed(o, around)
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
	o := l.owner(c)
	l.countLeftOut(o)
	around := l.roomsAround(o, c.Device)
	tight, free := tightest(around, c.Device)
	if tight != nil && bytes > free {
		refusal := Refusal{
			Site: c.Site, Size: bytes, Device: c.Device, By: tight, Left: free, Holders: tight.holdersOn(c.Device),
		}
		for _, r := range around {
			r.list(refusal)
		}
		noteShort(o, c, bytes-free)
		noteNoticed(o, around)
		return &refusal
	}
	if tight != nil {
		noteGrant(o, c, bytes)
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
		if !r.restored {
			r.Devices[held.device].claimed -= held.bytes
		}
	}
}

// chargeRooms follows a new entry.
func (l *Ledger) chargeRooms(c *Call, o ownership, e *entry) {
	if !e.kind.TakesRoom() {
		return
	}
	l.unclaim(c.Thread)
	around := l.roomsAround(o, c.Device)
	least := int64(math.MaxInt64)
	for _, r := range around { // the oldest first, and so the outermost
		r.charged[e] = true
		r.change(e, 1)
		d := &r.Devices[c.Device]
		least = min(least, d.left)
		d.LeastLeft = min(d.LeastLeft, least)
		if least < 0 {
			r.doubt(doubt.Overdrawn)
		}
	}
	if e.use == known.Slab {
		l.noteSlabInRooms(e)
	}
}

// noteSlabInRooms is for an entry that is, or turns out to be, a slab.
func (l *Ledger) noteSlabInRooms(e *entry) {
	for _, r := range l.rooms {
		if e.kind.TakesRoom() && e.seq > r.start && !r.charged[e] {
			r.OthersSlab = true
		}
	}
}

// refundRooms follows an entry that leaves the device.
func (l *Ledger) refundRooms(e *entry) {
	for _, r := range l.roomsNear(ownership{scope: e.origin}) {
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
	if !freed.Kind.TakesRoom() {
		return
	}
	for _, r := range l.roomsNear(o) {
		isOlder := freed.seq <= r.start
		// A worker or a finalizer that frees another check's memory is taken to act for that check.
		isForAnother := o.relationTo(r.scope) != Own && freed.isOfAnotherCheck(r.scope)
		if !isOlder || isForAnother {
			continue
		}
		if r.ownsOrDoubts(o) {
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
		if c == nil || r.ownsOrDoubts(o) {
			r.doubt(cause)
		}
	}
}
