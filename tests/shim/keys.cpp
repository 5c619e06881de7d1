// Keys that come straight back. The program sees keys of the shim's, which name slots of a table
// that holds the device's. All processes map the same table, as they would share one NIC.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

/// Soft-RoCE's own keys, those of its windows too, are all below this.
constexpr std::uint32_t first_key = 0xa000'0042;
constexpr std::uint32_t slot_count = 1U << 20U;

struct slot {
  std::atomic<std::uint32_t> local_key;  ///< 0 while it is free.
  std::atomic<std::uint32_t> remote_key;
  std::atomic<std::uint32_t> next_free;
  std::uint32_t stack;
};

/// Valid when it is all zeros, and without a lock, since tests kill processes at any moment. The
/// slots of those are lost. Slot 0 is not used.
struct key_table {
  /// For each device: a count of changes, and in the low half the slot that was freed last.
  std::array<std::atomic<std::uint64_t>, 64> free_stacks;
  std::atomic<std::uint32_t> used;
  std::array<slot, slot_count> slots;
};

std::atomic<key_table*> table = nullptr;

std::uint32_t key_of(std::uint32_t index) noexcept { return first_key + (index << 8U); }
std::uint32_t index_of(std::uint32_t key) noexcept { return (key - first_key) >> 8U; }

slot* slot_of(std::uint32_t key) noexcept {
  const std::uint32_t index = index_of(key);
  if (index >= slot_count || key != key_of(index) || table == nullptr) return nullptr;
  return &table.load()->slots[index];
}

std::uint64_t with_top(std::uint64_t stack, std::uint32_t top) noexcept {
  return (((stack >> 32U) + 1) << 32U) | top;
}

std::uint32_t take_slot(key_table& keys, std::atomic<std::uint64_t>& stack) {
  for (std::uint64_t seen = stack; static_cast<std::uint32_t>(seen) != 0;) {
    const auto top = static_cast<std::uint32_t>(seen);
    if (stack.compare_exchange_weak(seen, with_top(seen, keys.slots[top].next_free))) return top;
  }
  const std::uint32_t fresh = ++keys.used;
  if (fresh >= slot_count) die("the table of keys is full");
  return fresh;
}

}  // namespace

void open_key_table() {
  if (table != nullptr) return;
  // A failure, as for want of a descriptor, counts only once a key is needed.
  const int fd = ::shm_open("/adverb-nic-shim-keys", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return;
  void* memory = MAP_FAILED;
  if (::ftruncate(fd, sizeof(key_table)) == 0)
    memory = ::mmap(nullptr, sizeof(key_table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  ::close(fd);
  if (memory != MAP_FAILED) table = static_cast<key_table*>(memory);
}

void assign_key(ibv_mr& region) {
  open_key_table();
  if (table == nullptr) die("cannot map /dev/shm/adverb-nic-shim-keys");
  key_table& keys = *table;
  const auto stack = static_cast<std::uint32_t>(
      static_cast<std::size_t>(ibv_get_device_index(region.context->device)) %
      keys.free_stacks.size());
  const std::uint32_t index = take_slot(keys, keys.free_stacks[stack]);
  keys.slots[index].stack = stack;
  keys.slots[index].local_key = region.lkey;
  keys.slots[index].remote_key = region.rkey;
  region.lkey = region.rkey = key_of(index);
}

void free_key(std::uint32_t key) {
  key_table& keys = *table;
  const std::uint32_t index = index_of(key);
  slot& freed = keys.slots[index];
  freed.local_key = freed.remote_key = 0;
  std::atomic<std::uint64_t>& stack = keys.free_stacks[freed.stack];
  std::uint64_t seen = stack;
  do {
    freed.next_free = static_cast<std::uint32_t>(seen);
  } while (!stack.compare_exchange_weak(seen, with_top(seen, index)));
}

std::uint32_t real_local_key(std::uint32_t key) noexcept {
  const slot* const found = slot_of(key);
  const std::uint32_t real = found != nullptr ? found->local_key.load() : 0;
  return real != 0 ? real : key;
}

std::uint32_t real_remote_key(std::uint32_t key) noexcept {
  const slot* const found = slot_of(key);
  const std::uint32_t real = found != nullptr ? found->remote_key.load() : 0;
  return real != 0 ? real : key;
}

}  // namespace adverb::test::shim
