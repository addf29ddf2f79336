// The emulated GPU: its memory, the one warp that runs at a time, and the shape of decoded code.
#pragma once
#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

constexpr int LANES = 32;
constexpr u64 POISON = 0x7FF5A5A57FF5A5A5;  // a NaN in either width, a huge index, and no address
constexpr u64 STACK_BYTES = 512 << 10;      // a thread's most, as on a GPU

enum Status {
    OK,
    BAD_VALUE,
    NO_MEMORY,
    FORKED,
    NO_CONTEXT = 201,
    BAD_PTX = 218,
    NEWER_PTX = 222,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    MISALIGNED = 716,
    LAUNCH_FAILED = 719,
    UNSUPPORTED = 801
};

struct Fault {
    Status status;
    std::string text;
};

inline long setting(const char *name, long otherwise = 0) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

inline const bool REVERSE = setting("EMULATE_REVERSE"), ROUGH = setting("EMULATE_ROUGH"),
                  RACES = setting("EMULATE_RACES");

inline std::string hex(u64 value) {
    char text[20];
    snprintf(text, sizeof text, "%#lx", value);
    return text;
}

inline void poison(u64 address, u64 bytes) { std::fill_n((u64 *)address, (bytes + 7) / 8, POISON); }

#define EACH_LANE(lane) _Pragma("GCC ivdep") for (int lane = 0; lane < LANES; lane++)
#define EACH_ACTIVE(lane)            \
    for (u32 rest = warp.mask, lane; \
         rest && (lane = REVERSE ? 31 - std::countl_zero(rest) : std::countr_zero(rest), true); rest ^= 1u << lane)

// Global memory is the host's, in the ranges listed here.
inline struct Memory {
    std::map<u64, u64> ranges;  // start: end
    u64 epoch = 1;              // changes when a range goes, so that instructions forget theirs

    const std::pair<const u64, u64> *find(u64 address, u64 bytes) const {
        auto after = ranges.upper_bound(address);
        if (after == ranges.begin()) return nullptr;
        auto &range = *--after;
        return address < range.second && bytes <= range.second - address ? &range : nullptr;
    }
    u64 allocate(u64 bytes) {
        const u64 alignment = bytes > 1 << 20 ? 4096 : 256;  // Taichi counts on a large block starting a page
        u64 start = (u64)aligned_alloc(alignment, (bytes / alignment + 2) * alignment);
        if (start) poison(start, bytes), ranges[start] = start + bytes;
        return start;
    }
    bool remove(u64 start) { return epoch++, ranges.erase(start); }
} memory;

// A value for each lane, extended to 64 bits whatever its type.
struct alignas(64) Register {
    u64 lane[LANES];
    explicit Register(u64 value = POISON) { fill(value); }
    void fill(u64 value) {
        EACH_LANE (l) lane[l] = value;
    }
};

inline struct Warp {
    Register on, stack;  // all ones in an active lane; where each lane's local memory starts
    Register tid, ntid, ctaid, nctaid, laneid, carry;
    u32 mask, gone;  // the active lanes; those that have exited or never began
    u64 depth;       // bytes of local memory in use

    void activate(u32 lanes) {
        mask = lanes;
        EACH_LANE (l) on.lane[l] = -(u64(lanes) >> l & 1);
    }
    u32 where(const Register &predicate) const {
        u64 lanes = 0;
        EACH_LANE (l) lanes |= (predicate.lane[l] & 1) << l;
        return lanes & mask;
    }
    u64 thread(int lane) const { return ctaid.lane[0] * ntid.lane[0] + tid.lane[lane]; }
} warp;

struct Instruction;
using Handler = void (*)(Instruction &);
enum class Kind : u8 { PLAIN, SLOW, FREE, LOAD, STORE, ATOMIC, BRANCH, CALL, EXIT };  // FREE: ptxas would drop it
enum class Space : u8 { GENERIC, GLOBAL, LOCAL, PARAM };
struct Place {
    u64 offset, bytes;
};  // in a function's frame

struct Instruction {
    Handler run = nullptr;
    Register *out[4] = {}, *in[5] = {};  // an access has its address in in[0]
    int64_t offset = 0;
    u64 start = 0, end = 0, epoch = 0;  // the range that it last accessed
    Kind kind = Kind::PLAIN;
    Space space = Space::GENERIC;
    u8 count = 1, bytes = 0;             // of an access's elements
    bool negated = false;                // a branch's predicate, which is in[0]
    int line = 0, target = 0, join = 0;  // `join` is where the lanes that a branch parts meet again
    int rounding = FE_TONEAREST;
    Handler unrounded = nullptr;
};

struct Module;
struct Function {
    Module *module;
    std::string name, header, body;
    int line = 0;
    bool decoded = false, running = false;
    std::vector<Instruction> code;
    std::deque<Register> registers;
    Register frame;
    u64 frame_bytes = 0;
    std::vector<Place> parameters;          // the result first, if there is one
    std::vector<std::vector<Place>> calls;  // the same on the caller's side, by a call's `target`
};

struct Module {
    std::string path;  // of its PTX
    std::map<std::string, Function> functions;
    std::map<std::string, u64> symbols;
};

// Who has touched each address in this launch. Threads of one launch have no order, so sharing one is a race.
inline struct Races {
    struct Touch {
        u64 writer = 0, reader = 0;
        bool many_readers = false;
    };  // threads, counted from 1
    std::unordered_map<u64, Touch> touched;

    void check(u64 address, u64 thread, bool writes, bool changes) {
        Touch &touch = touched[address];
        bool read = touch.many_readers || (touch.reader && touch.reader != thread + 1);
        bool written = touch.writer && touch.writer != thread + 1;
        if (writes ? changes && (read || written) : written)
            throw Fault{LAUNCH_FAILED, "a race: thread " + std::to_string(thread) + (writes ? " writes " : " reads ") +
                                           hex(address) + ", which another thread has " +
                                           (written ? "written" : "read")};
        if (writes && changes) touch.writer = thread + 1;
        if (!writes) touch.many_readers = read, touch.reader = thread + 1;
    }
} races;

inline bool is_local(u64 address, int lane, u64 bytes) {
    u64 offset = address - warp.stack.lane[lane];
    return offset < warp.depth && offset + bytes <= warp.depth;
}

// Throws unless each active lane's access is aligned, and inside its own stack or one range, as its space allows.
inline void check_access(Instruction &access) {
    const u64 *base = access.in[0]->lane, bytes = access.bytes * access.count, offset = access.offset;
    const bool may_be_local = access.space != Space::GLOBAL, may_be_global = access.space <= Space::GLOBAL;
    const u64 start = access.start, room = access.epoch == memory.epoch ? access.end - start - bytes + 1 : 0;
    const u64 stack_room = may_be_local && warp.depth >= bytes ? warp.depth - bytes + 1 : 0;
    u64 doubt = 0;
    EACH_LANE (l) {
        u64 address = base[l] + offset;
        u64 outside = (address - start >= room) & (address - warp.stack.lane[l] >= stack_room);
        doubt |= warp.on.lane[l] & (outside | (address & (bytes - 1)));
    }
    if (!doubt) return;
    EACH_ACTIVE (l) {
        u64 address = base[l] + offset;
        auto fault = [&](Status status, const char *what) {
            return Fault{status,
                         "thread " + std::to_string(warp.thread(l)) + " uses the " + what + " address " + hex(address)};
        };
        if (address & (bytes - 1)) throw fault(MISALIGNED, "misaligned");
        if (may_be_local && is_local(address, l, bytes)) continue;
        auto range = may_be_global ? memory.find(address, bytes) : nullptr;
        if (!range) throw fault(ILLEGAL_ADDRESS, "illegal");
        access.start = range->first, access.end = range->second, access.epoch = memory.epoch;
    }
}
