#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/verbs/internal/byte_link.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <cstdint>
#include <optional>
#include <utility>

#include "ring_poller.hpp"
#include "rings.hpp"

namespace adverb::detail::shm {

/// Bytes through two rings in shared memory. The socket beside them carries no data: a byte on it
/// wakes an end that sleeps, and the kernel closes it when the peer dies.
///
/// It is awake while it is in its poller's list.
class ring_link final : public byte_link, public list_node {
 public:
  ring_link(file_descriptor socket, mapped_rings memory, role side) noexcept;
  ring_link(ring_link&&) = delete;
  ~ring_link() override { stop(); }

  void start(callback<> on_ready) override;
  void stop() noexcept override;
  [[nodiscard]] bool hung_up() const noexcept override { return has_hung_up(socket_); }
  result<std::size_t> read(std::span<iovec> into) override;
  [[nodiscard]] bool drained() const noexcept override {
    return taken_ == peer_written_ && !hung_up_;
  }
  result<std::size_t> write(std::span<iovec> from) override;

  /// Whether the peer has written, or has made room that is waited for, since this end last looked.
  [[nodiscard]] bool has_news() const noexcept {
    // The next bytes then cross from the peer's cache together with the news of them.
    for (std::size_t ahead = 0; ahead <= 128; ahead += 64)
      __builtin_prefetch(&in_data_[(taken_ + ahead) % ring_bytes]);
    return in_.written.load() != peer_written_ || (blocked_ && out_.taken.load() != peer_taken_);
  }

  void report() noexcept;
  [[nodiscard]] bool take_activity() noexcept { return std::exchange(active_, false); }
  /// Stays awake if there is news.
  void try_to_sleep() noexcept;

 private:
  void wake_self() noexcept;
  void wake_peer_if(std::atomic<std::uint32_t>& sleeps) const noexcept;
  void on_socket(poll_events events) noexcept;

  file_descriptor socket_;
  mapped_rings memory_;
  ring_control& in_;
  ring_control& out_;
  std::span<std::byte, ring_bytes> in_data_;
  std::span<std::byte, ring_bytes> out_data_;
  std::uint64_t taken_ = 0;
  std::uint64_t told_taken_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t peer_written_ = 0;
  std::uint64_t peer_taken_ = 0;
  bool blocked_ = false;
  bool active_ = false;
  bool hung_up_ = false;
  std::optional<callback<>> on_ready_;
  counted_ptr<ring_poller> poller_;
  watch watch_{callback<poll_events>::to<&ring_link::on_socket>(this)};
};

}  // namespace adverb::detail::shm
