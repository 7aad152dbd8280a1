// What lies in shared memory: the ring of stages, the warps' buffers for D, the stages' scales, groups and barriers.

constexpr int DEPTH = SLABS * 128 / ITEM_BYTES;  // a step along K

// One operand's part of a stage: PARTS slabs, each EXTENT rows or columns by LINE bytes of K, which a map counts in
// items of ITEM bytes. In a cluster, each workgroup loads half of a SHARED operand for both. Halves are whole groups of
// 8 lines, so two may meet in one.
//
// The copy engine takes longer to fill a line with zeros than to load it. So a box that crosses the operand's end is
// loaded through a shorter one, the `tail`, and a box beyond the end not at all. The lines that this leaves stale only
// make results that lie outside D.
template <int EXTENT, bool K_MAJOR, bool SHARED, bool PAIRED, int PARTS = SLABS, int LINE = 128, int ITEM = ITEM_BYTES>
struct Operand {
  static constexpr int BOXES = K_MAJOR ? 1 : (EXTENT + 63) / 64;
  static constexpr int BOX_BYTES = K_MAJOR ? EXTENT * LINE : 8192, SLAB_BYTES = BOXES * BOX_BYTES;
  static constexpr int BYTES = PARTS * SLAB_BYTES, SECOND_HALF = EXTENT / 16 * 8;
  static constexpr int HEIGHT = SHARED ? EXTENT - SECOND_HALF : EXTENT;

  // How one tile is loaded: this workgroup's map, or null for nothing, and what arrives from both in each step.
  struct Loads {
    const TensorMap* map;
    u32 bytes;
  };

  // `left` counts the operand's lines from the tile's first, and `tail_lines` those of the tail's box.
  INLINE static Loads loads(const TensorMap& map, const TensorMap& tail, int left, int tail_lines) {
    if (!K_MAJOR) return {&map, BYTES};
    const auto lines = [&](int rest) { return PAIRED ? HEIGHT : rest <= 0 ? 0 : rest == tail_lines ? rest : HEIGHT; };
    const int first = lines(left), second = SHARED ? lines(left - SECOND_HALF) : 0;
    const int own = SHARED && cluster_rank() ? second : first;
    return {own == HEIGHT ? &map : own ? &tail : nullptr, u32(first + second) * LINE * PARTS};
  }

  template <class Visit>
  INLINE static void each_box(int origin, u32 step, Visit visit) {
    const int half = SHARED ? cluster_rank() : 0;
    UNROLL for (int slab = 0; slab < PARTS; ++slab)
      UNROLL for (int box = 0; box < BOXES; ++box) {
        const int k = (step * PARTS + slab) * (LINE / ITEM);
        const u32 offset = slab * SLAB_BYTES + box * BOX_BYTES + half * (K_MAJOR ? SECOND_HALF * LINE : BOX_BYTES / 2);
        K_MAJOR ? visit(offset, k, origin + half * SECOND_HALF) : visit(offset, origin + 64 * box, k + 32 * half);
      }
  }

  // `entry` is the matrix's place in its batch or, where it is PAIRED, the count of pairs before its first.
  INLINE static void prefetch(const TensorMap& map, int origin, int entry, u32 step) {
    each_box(origin, step, [&](u32, int x, int y) {
      PAIRED ? pairs_prefetch(map, x, entry + y / 16) : box_prefetch(map, x, y, entry);
    });
  }

  INLINE static void load(u32 target, u32 barrier, const TensorMap* from, int origin, int entry, u32 step) {
    if (!from) return;
    const TensorMap& map = *from;
    each_box(origin, step, [&](u32 at, int x, int y) {
      PAIRED ? pairs_load<SHARED>(target + at, barrier, map, x, entry + y / 16)
             : box_load<SHARED>(target + at, barrier, map, x, y, entry);
    });
  }

  // What the matrix unit needs to find one of a stage's 32-byte slices of K: address, two strides, 128-byte swizzle.
  INLINE static u64 describe(u32 address, int slice) {
    const u32 offset = slice / 4 * SLAB_BYTES + slice % 4 * (K_MAJOR ? 32 : 2048);
    const u32 low = (address % 0x40000 / 16 | (K_MAJOR ? 1 : BOX_BYTES / 16) << 16) + offset / 16;
    return low | u64(1024 / 16) << 32 | 1ull << 62;
  }
};

// Weights that are unpacked have ROW_BYTES of codes in a row of a stage, and are swizzled within lines of ROW_LINE.
constexpr int ROW_LINE = ROW_BYTES < 128 ? ROW_BYTES : 128;

typedef Operand<ROWS, ROWS_K_MAJOR, SHARE_ROWS, GATED && SWAP, ROW_BYTES / ROW_LINE, ROW_LINE, CODES ? 1 : ITEM_BYTES>
    Rows;
typedef Operand<COLUMNS, COLUMNS_K_MAJOR, SHARE_COLUMNS, GATED && !SWAP> Columns;

constexpr int STAGE_BYTES = Rows::BYTES + Columns::BYTES;
constexpr int SCALES_AT = STAGES * STAGE_BYTES + (STAGED ? WARPS * BUFFERS * Outbox::CHUNK_BYTES : 0);
constexpr int GROUPS_AT = SCALES_AT + STAGES * SCALE_WORDS * 4;
constexpr int BARRIERS_AT = GROUPS_AT + (GROUPS ? 12 * GROUPS + 32 : 0);
static_assert(BARRIERS_AT + 16 * STAGES + 16 == SHARED_BYTES, "the generator and the kernel disagree on the layout");

extern __shared__ __align__(1024) char shared_memory[];

INLINE u32 stage_at(u32 stage) { return u32(__cvta_generic_to_shared(shared_memory)) + stage * STAGE_BYTES; }
INLINE u32 scales_at(u32 stage) { return stage_at(0) + SCALES_AT + stage * SCALE_WORDS * 4; }
INLINE u32 filled(u32 stage) { return stage_at(0) + BARRIERS_AT + 8 * stage; }
INLINE u32 drained(u32 stage) { return filled(STAGES + stage); }
INLINE u32 turn_of(u32 group) { return filled(2 * STAGES + group); }

struct Ring {
  u32 stage = 0, phase = 0;

  INLINE void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }

  INLINE void skip(u32 steps) {
    phase ^= (stage + steps) / STAGES % 2;
    stage = (stage + steps) % STAGES;
  }
};

INLINE void release(u32 stage) {
  if (CLUSTER == 1 && lane() == 0) barrier_arrive(drained(stage));
  if (CLUSTER > 1 && lane() < CLUSTER) barrier_arrive_at(drained(stage), lane());
}
