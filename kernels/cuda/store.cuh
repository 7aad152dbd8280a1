// A finished tile, rounded and held in half the registers. It leaves in chunks through shared memory, and with OVERLAP
// it does so during the next tile's main loop. Each warp sends 16 lines along N of each chunk, at most 64 wide along M.
// With SWAP those lines cross the rows of four warps, which therefore fill one another's buffers.
struct Outbox {
  static constexpr int CHUNK_BYTES = 2048, LENGTH = GATED && !SWAP ? COLUMNS / 2 : COLUMNS;
  static constexpr int ACROSS = (LENGTH + 63) / 64, CHUNKS = BLOCKS * ACROSS, TAIL = LENGTH % 64;
  u32 pairs[BLOCKS][RESULTS / 2];
  u32 chunk = CHUNKS, buffer = 0;
  Place at;

  INLINE bool empty() const { return chunk == CHUNKS; }

  INLINE void fill(const Sums& sums, Place place, bool wanted) {
    EACH_RESULT if (i % 2) pairs[b][i / 2] = narrow(sums[b][i - 1], sums[b][i]);
    at = place, chunk = wanted ? 0 : CHUNKS;
  }

  INLINE static constexpr int width(bool tail) { return SWAP ? 4 * WARP_M : tail ? TAIL : 64; }

  // Lines of 64 are swizzled, so that they fall into different banks. Narrower ones are not.
  INLINE static u32 offset(u32 line, u32 along, u32 width) {
    return 2 * (line * width + (width == 64 ? along ^ line % 8 * 8 : along));
  }

  // Writes the chunk WHICH. The buffers of two warps lie PITCH bytes apart.
  template <int WHICH, int PITCH>
  INLINE void stage(u32 staged, u32 member) const {
    constexpr bool tail = TAIL && WHICH % ACROSS == ACROSS - 1;
    const u32* own = &pairs[WHICH / ACROSS][WHICH % ACROSS * (SWAP ? WARP_M : 16)];
    if constexpr (SWAP) {
      const u32 corner = offset(lane() % 8, WARP_M * member + lane() / 8 * 8 % WARP_M, width(tail));
      UNROLL for (int j = 0; j < (tail ? TAIL / 8 : 8); ++j)
        store_transposed<WHICH, WARP_M / 8>(staged + (j / 2 - member) * PITCH + j % 2 * 16 * width(tail) + corner,
                                            own + WARP_M / 8 * j);
    } else {
      UNROLL for (int j = 0; j < width(tail) / 16; ++j)
        store_16x16<WHICH>(staged + offset(lane() % 16, 16 * j + lane() / 16 * 8, width(tail)), own + 4 * j);
    }
  }

  template <int EACH = 0>
  INLINE void stage_next(u32 staged, u32 member) const {
    if (chunk == EACH)
      stage<EACH, BUFFERS * CHUNK_BYTES>(staged, member);
    else if constexpr (EACH + 1 < CHUNKS)
      stage_next<EACH + 1>(staged, member);
  }

  template <int EACH = 0>
  INLINE void stage_all(u32 buffers, u32 member) const {
    stage<EACH, CHUNKS * CHUNK_BYTES>(buffers + EACH * CHUNK_BYTES, member);
    if constexpr (EACH + 1 < CHUNKS) stage_all<EACH + 1>(buffers, member);
  }

  // `tail_map` moves the last box of a block: a narrower one, or with SWAP one of 8 lines.
  INLINE void send_chunk(const Arguments& p, const TensorMap& map, const TensorMap& tail_map, u32 buffers, u32 warp) {
    const u32 staged = buffers + (warp * BUFFERS + buffer) * CHUNK_BYTES;
    if (lane() == 0) wait_for_box_stores<BUFFERS - 1>();
    team_sync(warp);
    stage_next(staged, warp % 4);
    publish_to_copy_engine();
    team_sync(warp);
    dispatch(p, map, tail_map, staged, warp % 4);
    buffer = buffer + 1 == BUFFERS ? 0 : buffer + 1;
  }

  // With room for the whole tile, no chunk waits for the one before it to leave.
  INLINE void send_all(const Arguments& p, const TensorMap& map, const TensorMap& tail_map, u32 room, u32 warp) {
    const u32 buffers = room + warp * CHUNKS * CHUNK_BYTES;
    stage_all(buffers, warp % 4);
    publish_to_copy_engine();
    team_sync(warp);
    _Pragma("unroll 1") while (!empty()) dispatch(p, map, tail_map, buffers + chunk * CHUNK_BYTES, warp % 4);
  }

  // Sends the chunk that is staged, and goes on to the next one that holds any of the tile's columns.
  INLINE void dispatch(const Arguments& p, const TensorMap& map, const TensorMap& tail_map, u32 staged, u32 member) {
    const int down = chunk / ACROSS * 64, across = chunk % ACROSS * 64 + SWAP * 16 * member;
    Spot to = spot_of(at.row + down - SWAP * 16 * member, at.column);
    (SWAP ? to.n : to.m) += across;
    const int lines = GROUPS ? min(at.end - to.n, 16) : SWAP ? min(COLUMNS - across, 16) : 16;
    const bool tail = SWAP ? lines < 16 : TAIL && chunk % ACROSS == ACROSS - 1;
    if (!GROUPS && !p.d_aligned) {
      copy_by_element(p, staged, to, lines, width(tail));
    } else {
      if (GROUPS && tail) copy_by_16_bytes(p, staged, to, lines);  // a box would reach into the next group
      if (lane() == 0) {
        if (GROUPS ? !tail : lines > 0)
          box_store(staged, tail ? tail_map : map, to.m, to.n, GROUPS ? 0 : at.batch, p.store_policy);
        commit_box_stores();  // an empty group too, since the wait in send_chunk counts groups
      }
    }
    __syncwarp();
    if (++chunk, GROUPS && int(chunk % ACROSS * 64) >= at.end - at.column) chunk += ACROSS - chunk % ACROSS;
  }

  INLINE void copy_by_16_bytes(const Arguments& p, u32 staged, Spot to, int lines) const {
    constexpr int PIECES = width(false) / 8;
    const int along = lane() % PIECES * 8;
    UNROLL for (int first = 0; first < 16; first += 32 / PIECES) {
      const int line = first + lane() / PIECES;
      if (line < lines && to.m + along < spot_of(p.rows, 0).m)
        *reinterpret_cast<uint4*>(p.d + (to.n + line) * p.ldd + to.m + along) =
            shared_at<uint4>(staged + offset(line, along, width(false)));
    }
  }

  INLINE void copy_by_element(const Arguments& p, u32 staged, Spot to, int lines, int width) const {
    const Spot end = spot_of(p.rows, at.end);
    const int count = min(lines, end.n - to.n), length = min(width, end.m - to.m);
    const bool left = int(lane()) < length, right = int(lane()) + 32 < length;
    u16* d = p.d + at.batch * p.stride_d + to.n * p.ldd + to.m + lane();
    _Pragma("unroll 4") for (int line = 0; line < count; ++line, d += p.ldd) {
      const u16 first = shared_at<u16>(staged + offset(line, lane(), width));
      const u16 second = shared_at<u16>(staged + offset(line, lane() + 32, width));
      if (left) d[0] = first;
      if (right) d[32] = second;
    }
  }
};
