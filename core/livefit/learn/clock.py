"""A shard's event time, when some clocks may be wrong.

A shard's clock is the latest time that it has learnt. A row far ahead is followed at once, as a
pause would be, but the shard keeps a second track of itself as it was: the rival. The rows that
follow vote for the track that they are near, and the tracks swap when the rival wins. So a jump can
be taken back whole, and then made again, and no row of the winning track is lost.

The verdicts depend on the shard's own rows alone. `livefit.learn.view` puts shards together.
"""

from livefit.design import rows
from livefit.jit import Floats, inner_kernel, lean_kernel
from livefit.learn import decay
from livefit.learn.rules import Rules
from livefit.state.arrays import Record, ShardArrays
from livefit.state.rings import index_of

NO_RIVAL, BEHIND, AHEAD, OLDER = range(4)
"""What the rival is: the track from before a jump; one that has jumped and is not followed; or
rows from before all of that, in case the very first were wrong."""
OWN, RIVAL, SWAPPED = 1, 2, 4
"""The bits of a verdict: the tracks that take the row, and whether they have changed places."""

CONFIRMING_ROWS = 16
CALM_ROWS = 1_000
"""After a jump was taken back, the next needs more rows, until so many have passed without one."""
FAR_S = 30 * 86_400
"""Hardly any pause is so long, so such a jump is given up more readily."""
RUN_ROWS = 64
"""A run of jumps remembers the `origin` from which it set out, for so many rows."""
PUNCTUAL_S, PUNCTUAL_ROWS = 60, 4


@inner_kernel
def judge(arrays: ShardArrays, rules: Rules, slot: int, z: Floats, model: Record) -> int:
    """Which tracks take a row. It is counted here as wild or late if the shard's own does not."""
    own, clock, time = arrays.statistics[slot].own, arrays.clocks[slot, 0], z[rows.TIME]
    if not own.learnt:
        clock.since = time
    elif abs(time - own.time) > rules.jump_s or clock.rival_is == AHEAD:
        is_vouched = model.learnt > own.learnt and abs(time - model.time) <= rules.jump_s
        return _judge_in_doubt(arrays, rules, slot, z, is_vouched and model.time > own.time)
    clock.lead, clock.skew = clock.lead + 1, z[rows.SKEW]
    return OWN


@inner_kernel
def is_unconfirmed(clock: Record) -> bool:
    return bool(clock.rival_is == BEHIND and clock.lead <= CONFIRMING_ROWS)


@inner_kernel
def is_fragile(rules: Rules, clock: Record, step: float) -> bool:
    """Whether a jump was so far and so lately that one row is enough to take it back."""
    return bool(clock.rival_is == BEHIND and clock.lead <= CALM_ROWS and _is_far(rules, step))


@inner_kernel
def is_punctual(skew: float) -> bool:
    """Whether a row's time is borne out by when it was sent."""
    return abs(skew) <= PUNCTUAL_S


@inner_kernel
def is_present(clock: Record) -> bool:
    """Whether a shard's time has been borne out so, by more than a stray row."""
    return bool(is_punctual(clock.skew) and clock.lead >= PUNCTUAL_ROWS)


@inner_kernel
def knows_origin(clock: Record, own: Record) -> bool:
    return bool(clock.rival_is == BEHIND and own.learnt - clock.origin_rows <= RUN_ROWS)


@lean_kernel
def _judge_in_doubt(
    arrays: ShardArrays, rules: Rules, slot: int, z: Floats, is_vouched: bool
) -> int:
    """A jump `is_vouched` for when the model's other shards have reached that time."""
    stats, clock, time = arrays.statistics[slot], arrays.clocks[slot, 0], z[rows.TIME]
    if time - stats.own.time > rules.jump_s:
        verdict = _ahead(arrays, rules, slot, time, is_vouched)
        stats.wild += not verdict & OWN
    elif stats.own.time - time > rules.jump_s:
        verdict = _behind(arrays, rules, slot, z)
        stats.late += not verdict & OWN
        clock.rescued += verdict == RIVAL
    else:
        verdict = _on_time(arrays, rules, slot, time)
    if verdict & OWN and stats.own.time - time <= rules.jump_s:
        clock.lead, clock.skew = clock.lead + 1, z[rows.SKEW]
    stats.holding = max(-clock.lead, 0) * (clock.rival_is == AHEAD)
    return verdict


@inner_kernel
def _on_time(arrays: ShardArrays, rules: Rules, slot: int, time: float) -> int:
    """While a rival is ahead."""
    clock = arrays.clocks[slot, 0]
    if clock.rival.time - time <= rules.jump_s:  # its rows were merely early
        _swap(arrays, rules, slot)
        clock.rival_is = NO_RIVAL
        return OWN | SWAPPED
    doubted = clock.rival.learnt - arrays.statistics[slot].own.learnt
    if clock.lead < CONFIRMING_ROWS + min(doubted, CALM_ROWS) and time < clock.since:
        return OWN | RIVAL
    _dismiss(arrays, slot)
    return OWN


@inner_kernel
def _ahead(arrays: ShardArrays, rules: Rules, slot: int, time: float, is_vouched: bool) -> int:
    stats, clock, swapped = arrays.statistics[slot], arrays.clocks[slot, 0], 0
    if clock.rival_is == AHEAD:
        is_near = abs(time - clock.rival.time) <= rules.jump_s
        if is_near:
            clock.since = min(clock.since, time)
            if 1 - clock.lead < clock.patience and not is_vouched:
                clock.lead -= 1
                return RIVAL
        has_last_word = clock.lead < 0 and not _is_far(rules, clock.rival.time - stats.own.time)
        has_most = clock.rival.learnt - stats.own.learnt > CONFIRMING_ROWS + abs(clock.lead)
        has_most &= not _is_far(rules, time - clock.rival.time)
        if is_near or (time > clock.rival.time and (has_last_word or has_most)):
            _swap(arrays, rules, slot)
            if is_near:
                return OWN | SWAPPED
            clock.patience, swapped = 0, SWAPPED
        else:
            _dismiss(arrays, slot)
    if _is_far_out(rules, stats, clock):
        return OWN
    if clock.lead >= max(CALM_ROWS, stats.end - stats.first):
        clock.patience = 0
    if not knows_origin(clock, stats.own):
        clock.origin, clock.origin_rows = stats.own.time, stats.own.learnt
    _assign(clock.rival, stats.own)
    for part in range(2):
        for at in range(arrays.sums.shape[2]):
            arrays.rival_sums[slot, part, at] = arrays.sums[slot, part, at]
    clock.since, clock.since_row, clock.rescued = time, stats.end, 0
    if clock.patience and not is_vouched:
        clock.rival_is, clock.lead = AHEAD, -1
        return RIVAL
    clock.rival_is, clock.lead = BEHIND, 0
    return OWN | swapped


@inner_kernel
def _behind(arrays: ShardArrays, rules: Rules, slot: int, z: Floats) -> int:
    stats, clock, time = arrays.statistics[slot], arrays.clocks[slot, 0], z[rows.TIME]
    own = OWN if stats.own.time - time < rules.too_old_s else 0
    if clock.rival_is == AHEAD:
        return own and OWN | RIVAL
    if is_present(clock) and not is_punctual(z[rows.SKEW]):
        return own  # old rows that are sent late cannot outvote the present
    if _is_far_out(rules, stats, clock) and _is_far(rules, time - clock.rival.time):
        clock.lead += 1
        return own
    is_home = knows_origin(clock, stats.own) and abs(time - clock.origin) <= rules.jump_s
    if is_home and clock.rival.time - time > rules.jump_s:
        _return_to_origin(arrays, rules, slot)
    elif clock.rival_is == NO_RIVAL or clock.rival.time - time >= rules.too_old_s:
        if is_unconfirmed(clock) and clock.rival.learnt > CONFIRMING_ROWS:
            clock.lead += 1
            return own
        clock.rival_is, clock.rescued = OLDER, 0
        clock.rival.learnt, clock.rival.n, clock.rival.time = 0, 0, time
    if clock.rival_is == BEHIND:
        clock.lead -= time >= clock.rival.time - rules.jump_s
        is_back = abs(time - clock.rival.time) <= rules.jump_s
        has_won = clock.lead <= 0 or (is_back and is_fragile(rules, clock, stats.own.time - time))
    else:  # only while its time runs forward, unlike that of rows which come newest first
        doubted = stats.own.learnt - clock.rival.learnt + clock.rescued
        has_won = time >= clock.rival.time and clock.rival.learnt + 1 >= 2 * doubted
    if not has_won:
        return own | RIVAL
    _swap(arrays, rules, slot)
    return OWN | SWAPPED


@inner_kernel
def _return_to_origin(arrays: ShardArrays, rules: Rules, slot: int) -> None:
    """A later jump has taken the rival's place. A window has its rows still; sums start anew."""
    clock, rival = arrays.clocks[slot, 0], arrays.clocks[slot, 0].rival
    rival.learnt, rival.time = clock.origin_rows, clock.origin
    rival.n = rival.mass = rival.mass2 = 0.0
    rival.landmark = decay.landmark_for(rules, decay.latest_clock(rules, rival))
    arrays.rival_sums[slot] = 0.0
    clock.lead = arrays.statistics[slot].own.learnt - clock.origin_rows
    clock.since, clock.since_row, clock.rescued = clock.origin + rules.jump_s, 0, 0


@lean_kernel
def _swap(arrays: ShardArrays, rules: Rules, slot: int) -> None:
    stats, clock = arrays.statistics[slot], arrays.clocks[slot, 0]
    own, rival = stats.own, clock.rival
    if clock.rival_is == AHEAD:
        clock.rival_is, clock.lead = BEHIND, rival.learnt - own.learnt
        stats.wild -= clock.lead
    else:
        stats.wild += own.learnt - rival.learnt + clock.rescued
        stats.late -= clock.rescued
        clock.since_row *= clock.rival_is == BEHIND
        clock.patience = min(2 * max(clock.patience, 1), CONFIRMING_ROWS)
        clock.rival_is, clock.lead, clock.rescued = AHEAD, 0, 0
    own.learnt, rival.learnt = rival.learnt, own.learnt
    own.n, rival.n = rival.n, own.n
    own.mass, rival.mass = rival.mass, own.mass
    own.mass2, rival.mass2 = rival.mass2, own.mass2
    own.landmark, rival.landmark = rival.landmark, own.landmark
    own.time, rival.time = rival.time, own.time
    ours, theirs = arrays.sums[slot], arrays.rival_sums[slot]
    for part in range(2):
        for at in range(ours.shape[1]):
            ours[part, at], theirs[part, at] = theirs[part, at], ours[part, at]
    if not rules.window_by_time:  # a window in rows goes by the numbers of the track that leads
        meta, count = arrays.metadata[slot], own.learnt
        meta.changed_from = stats.first
        for number in range(stats.end - 1, stats.first - 1, -1):
            z = arrays.windows[index_of(meta, number)]
            if z[rows.KIND] != rows.INCOMPLETE and z[rows.TIME] <= own.time:
                z[rows.NUMBER], count = count, count - 1


@lean_kernel
def _dismiss(arrays: ShardArrays, slot: int) -> None:
    """Give up a rival that is ahead, and strike its rows from the window."""
    stats, clock, meta = arrays.statistics[slot], arrays.clocks[slot, 0], arrays.metadata[slot]
    clock.rival_is, clock.lead = NO_RIVAL, max(clock.lead, 0)
    for number in range(max(int(clock.since_row), stats.first), stats.end):
        z = arrays.windows[index_of(meta, number)]
        if z[rows.TIME] > stats.own.time:
            z[rows.KIND], meta.changed_from = rows.INCOMPLETE, min(meta.changed_from, number)


@inner_kernel
def _assign(totals: Record, other: Record) -> None:
    totals.learnt, totals.n, totals.time = other.learnt, other.n, other.time
    totals.mass, totals.mass2, totals.landmark = other.mass, other.mass2, other.landmark


@inner_kernel
def _is_far(rules: Rules, step: float) -> bool:
    return step > max(FAR_S, 10 * rules.jump_s)


@inner_kernel
def _is_far_out(rules: Rules, stats: Record, clock: Record) -> bool:
    return is_unconfirmed(clock) and _is_far(rules, stats.own.time - clock.rival.time)
