#include <adverb/verbs/internal/memory_window.hpp>

#include <mutex>
#include <utility>

#include "region_state.hpp"

namespace adverb::detail {
namespace {

/// mlx5 refuses a longer one.
constexpr std::uint64_t longest_window = std::uint64_t{1} << 31U;

const domain_state& members_of(const connection_memory& on) noexcept {
  return domain_state::of(on.domain());
}

/// Null if there is none. Needs the domain's mutex.
const region_state* region_to_bind(const connection_memory& on,
                                   const registered_slice& memory) noexcept {
  if (!on.device_driver().capabilities.memory_windows || memory.size() > longest_window) {
    return nullptr;
  }
  const auto takes_window = [&](const region_state& each) {
    return each.domain == &members_of(on) && each.natives[on.device_index()] &&
           has(each.allowed, access::window_bind);
  };
  if (const region_state* const own = region_state::of(memory)) {
    return takes_window(*own) ? own : nullptr;
  }
  return members_of(on).regions.find(
      memory.address(), memory.size(), [&](const region_state& each) {
        return each.holds(memory) && each.may_be_shared() && takes_window(each);
      });
}

}  // namespace

result<driver::owned<ibv_mw>> memory_window::allocate(const connection_memory& on) {
  return on.device_driver().create_window(members_of(on).natives[on.device_index()]);
}

void memory_window::close_all(const region_state& going) noexcept {
  for (;;) {
    natives outlive_the_lock;
    const std::scoped_lock lock{going.domain->mutex};
    if (going.windows.empty()) return;
    outlive_the_lock = going.windows.front().take_natives();
  }
}

bool memory_window::can_cover(const connection_memory& on,
                              const registered_slice& memory) noexcept {
  const std::scoped_lock lock{members_of(on).mutex};
  return region_to_bind(on, memory) != nullptr;
}

memory_window::memory_window(const connection_memory& on, driver::owned<ibv_mw> native) noexcept
    : on_(on), natives_{.window = std::move(native)}, key_(natives_.window->rkey) {}

bool memory_window::attach(const registered_slice& memory, access allowed) noexcept {
  const std::scoped_lock lock{members_of(on_).mutex};
  const region_state* const target = region_to_bind(on_, memory);
  if (target == nullptr) return false;
  natives_.region = target->natives[on_.device_index()];
  extent_ = {natives_.region.get(), memory.address(), memory.size(),
             native_peer_rights(allowed, on_.device_driver().capabilities)};
  members_of(on_).was_open_to_peers = true;
  // Whoever lends plain memory need not know of the region. If nothing tells its end, its
  // registration just lasts until the window lets go.
  if (region_state::of(memory) != nullptr || target->owned_memory) {
    region_ = target;
    target->windows.push_back(*this);
  }
  return true;
}

std::optional<ibv_send_wr> memory_window::bind(std::uint32_t new_key) noexcept {
  key_ = new_key;
  return begin_request(IBV_WR_BIND_MW);
}

std::optional<ibv_send_wr> memory_window::invalidate() noexcept {
  return begin_request(IBV_WR_LOCAL_INV);
}

std::optional<ibv_send_wr> memory_window::begin_request(ibv_wr_opcode opcode) noexcept {
  {
    const std::scoped_lock lock{members_of(on_).mutex};
    in_request_ = natives_;
  }
  if (!in_request_.window) return std::nullopt;
  ibv_send_wr request{.opcode = opcode};
  request.bind_mw = {in_request_.window.get(), key_, extent_};
  if (opcode == IBV_WR_LOCAL_INV) request.invalidate_rkey = key_;
  if (!on_.device_driver().try_change_window(request)) return request;
  end_request();
  return std::nullopt;
}

void memory_window::end_request() noexcept {
  const natives used = std::exchange(in_request_, {});
  // A provider takes the window's present key from here, and never updates it.
  if (used.window) used.window->rkey = key_;
}

bool memory_window::detach() noexcept {
  natives outlive_the_lock;
  const std::scoped_lock lock{members_of(on_).mutex};
  outlive_the_lock = take_natives();
  natives_.window = std::move(outlive_the_lock.window);
  region_ = nullptr;
  return natives_.window != nullptr;
}

memory_window::natives memory_window::close() noexcept {
  const natives used = std::exchange(in_request_, {});
  const std::scoped_lock lock{members_of(on_).mutex};
  return take_natives();
}

memory_window::natives memory_window::take_natives() noexcept {
  unlink();
  return std::exchange(natives_, {});
}

}  // namespace adverb::detail
