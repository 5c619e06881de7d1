#include "ring_link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "copy_for_peer.hpp"

namespace adverb::detail::shm {
namespace {

/// A position is published after this much, so that the two ends copy side by side.
constexpr std::size_t bytes_per_call = ring_bytes / 4;
/// Less than this is not worth the page faults that follow freeing it.
constexpr std::uint64_t least_bytes_freed = 8U << 10U;

/// Calls `copy(in the ring, in a vector, length)` for up to `limit` bytes from `position` on.
template <class Copy>
std::size_t copy_stretches(std::span<std::byte, ring_bytes> ring, std::uint64_t position,
                           std::size_t limit, std::span<const iovec> vectors, Copy copy) noexcept {
  std::size_t total = 0;
  for (const iovec& vector : vectors) {
    std::span rest{static_cast<std::byte*>(vector.iov_base),
                   std::min(vector.iov_len, limit - total)};
    while (!rest.empty()) {
      const std::size_t offset = (position + total) % ring_bytes;
      const std::size_t length = std::min(rest.size(), ring_bytes - offset);
      copy(&ring[offset], rest.data(), length);
      rest = rest.subspan(length);
      total += length;
    }
  }
  return total;
}

error impossible_position() {
  return error{errc::protocol_violation}.with_cause("the peer corrupted the shared memory");
}

}  // namespace

ring_link::ring_link(file_descriptor socket, shared_mapping<rings> memory,
                     shared_mapping<lane_layout> lane_memory, role side) noexcept
    : socket_(std::move(socket)),
      memory_(std::move(memory)),
      lane_memory_(std::move(lane_memory)),
      side_(side),
      in_(memory_->control[side == role::accepting ? 0 : 1]),
      out_(memory_->control[side == role::accepting ? 1 : 0]),
      in_data_(memory_->data[side == role::accepting ? 0 : 1]),
      out_data_(memory_->data[side == role::accepting ? 1 : 0]) {}

ring_link::~ring_link() {
  stop();
  if (lane_ != nullptr) lane_->on_link_gone();
}

void ring_link::start(callback<> on_ready) {
  stop();
  poller_ = ring_poller::for_this_reactor();
  watch_.start(socket_.get(), POLLIN | POLLRDHUP);
  poller_->add_link();
  on_ready_ = on_ready;
  // No position is this one, so the first look reports.
  peer_written_ = taken_ - 1;
  wake_self();
}

void ring_link::stop() noexcept {
  if (std::exchange(on_ready_, std::nullopt)) poller_->remove_link();
  watch_.stop();
  quiet_.cancel();
  if (std::exchange(awake_, false)) poller_->forget(*this);
  poller_ = {};
}

result<std::size_t> ring_link::read(std::span<iovec> into) {
  const std::uint64_t waiting = peer_written_ - taken_;
  if (waiting > ring_bytes) return impossible_position();
  if (waiting == 0) return hung_up_ ? why_ended() : result<std::size_t>{0U};

  const std::size_t count =
      copy_stretches(in_data_, taken_, std::min<std::size_t>(waiting, bytes_per_call), into,
                     [](const std::byte* ring, std::byte* own, std::size_t size) {
                       std::memcpy(own, ring, size);
                     });
  taken_ += count;
  next_bytes_ = &in_data_[std::min(taken_ % ring_bytes, ring_bytes - 192)];
  // A writer waits only on a full ring, and so will hear of it well before that is empty.
  if (taken_ - told_taken_ >= bytes_per_call) {
    in_.taken.store(told_taken_ = taken_);
    wake_peer_if(in_.writer_sleeps);
  } else if (taken_ == peer_written_) {
    // So that a writer that falls quiet can free all of the ring.
    in_.taken.store(taken_, std::memory_order_release);
  }
  return count;
}

result<std::size_t> ring_link::write(std::span<iovec> from) {
  if (hung_up_) return why_ended();
  // An answer is likely, and a full ring needs looking at.
  wake_self();
  // The peer's position is in a cache line of the peer's, so it is fetched only when it matters.
  if (written_ - peer_taken_ > ring_bytes - bytes_per_call) peer_taken_ = out_.taken.load();
  const std::uint64_t waiting = written_ - peer_taken_;
  if (waiting > ring_bytes) return impossible_position();
  blocked_ = waiting == ring_bytes;
  if (blocked_) return 0U;

  const std::size_t count = copy_stretches(
      out_data_, written_, std::min<std::size_t>(ring_bytes - waiting, bytes_per_call), from,
      copy_for_peer);
  out_.written.store(written_ += count);
  wake_peer_if(out_.reader_sleeps);
  if (written_ - written_when_freed_ >= least_bytes_freed) quiet_.watch(least_bytes_freed);
  return count;
}

error ring_link::why_ended() const {
  if (watch_refused_) return shortage::of(resource::epoll_watches);
  return error{errc::disconnected}.with_cause("the peer closed the connection");
}

void ring_link::free_idle_pages() noexcept {
  const std::uint64_t unread = written_ - out_.taken.load();
  if (unread > ring_bytes) return;
  const std::size_t offset = written_ % ring_bytes;
  const std::size_t before_the_end = std::min(ring_bytes - unread, ring_bytes - offset);
  free_pages(out_data_.subspan(offset, before_the_end));
  free_pages(out_data_.first(ring_bytes - unread - before_the_end));
  written_when_freed_ = written_;
}

std::unique_ptr<packet_lane> ring_link::open_lane(std::uint32_t bytes,
                                                  const packet_lane::handlers& handlers) {
  auto opened = std::make_unique<lane>(*this, std::move(lane_memory_), side_, bytes, handlers);
  lane_ = opened.get();
  // The peer may have written to it already.
  wake_self();
  return opened;
}

// The lane's stores are not sequentially consistent, which would stall each until its cache line is
// here. One exchange on the flag orders all of them before the peer's, if that comes later.
void ring_link::on_lane_written() noexcept {
  wake_self();
  if (out_.reader_sleeps.exchange(0) != 0) knock();
}

void ring_link::on_lane_released() noexcept {
  if (in_.writer_sleeps.exchange(0) != 0) knock();
}

void ring_link::report() noexcept {
  peer_written_ = in_.written.load();
  blocked_ = false;
  active_ = true;
  (*on_ready_)();
}

// One end stores its flag and then loads the position; the other stores the position and then loads
// the flag. All four are sequentially consistent, so at least one end sees the other's store.
bool ring_link::try_to_sleep() noexcept {
  in_.reader_sleeps.exchange(1);
  if (blocked_ || (lane_ != nullptr && lane_->waits_for_room())) out_.writer_sleeps.exchange(1);
  awake_ = has_news() || lane_has_news();
  return !awake_;
}

void ring_link::wake_peer_if(std::atomic<std::uint32_t>& sleeps) const noexcept {
  if (sleeps.load() != 0 && sleeps.exchange(0) != 0) knock();
}

void ring_link::knock() const noexcept {
  const std::byte any{};
  ::send(socket_.get(), &any, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void ring_link::wake_self() noexcept {
  active_ = true;
  if (!awake_) rejoin_poller();
}

void ring_link::rejoin_poller() noexcept {
  if (!on_ready_) return;
  awake_ = true;
  in_.reader_sleeps.store(0, std::memory_order_relaxed);
  out_.writer_sleeps.store(0, std::memory_order_relaxed);
  poller_->watch(*this);
}

void ring_link::leave_to_parent() noexcept {
  socket_ = {};
  unshare(memory_);
  unshare(lane_memory_);
}

void ring_link::on_socket(poll_events events) noexcept {
  std::array<std::byte, 256> knocks;
  ::recv(socket_.get(), knocks.data(), knocks.size(), MSG_DONTWAIT);
  hung_up_ = hung_up_ || (events & (POLLRDHUP | POLLHUP | POLLERR)) != 0;
  watch_refused_ = (events & poll_refused) != 0;
  wake_self();
  report();
}

}  // namespace adverb::detail::shm
