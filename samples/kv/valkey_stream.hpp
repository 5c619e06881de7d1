#pragma once

#include <adverb/adverb.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kv/valkey_wire.hpp"

namespace kv {

/// The state of a stream that another thread reads to detect stalled peers.
struct valkey_traffic {
  std::atomic<adverb::time_point> last_sent = adverb::now();
  std::atomic<adverb::time_point> last_received = adverb::now();
  std::atomic<bool> is_waiting_to_send = false;
  std::atomic<bool> has_unread_input = false;
  std::atomic<bool> has_ended = false;
};

/// A byte stream over a queue pair, using Valkey's RDMA protocol.
///
/// Each end has a receive window, which its peer fills from start to end. The peer uses WRITEs
/// whose immediate data is their length. When the owner has read the whole window, it announces the
/// window again.
class valkey_stream {
 public:
  enum class role : bool { client, server };
  using user = std::function<adverb::task<adverb::result<void>>(valkey_stream&)>;

  /// The peer also pins a buffer of this size.
  static constexpr std::uint32_t window_bytes = 256U << 10U;

  /// Errors: unsupported, on a device without immediate data.
  static adverb::result<void> check_device(const adverb::device& on);
  /// `on` is the device, if that is known.
  [[nodiscard]] static adverb::queue_pair_options options(const adverb::device* on = nullptr);

  /// Establishes `unconnected`, awaits `use`, waits until all written data has arrived, and
  /// disconnects.
  /// Returns: the error that ended the connection early, if any, and otherwise the result of `use`.
  static adverb::task<adverb::result<void>> run(adverb::queue_pair unconnected, role side,
                                                valkey_traffic& traffic, const user& use);

  /// These work as on a `stream_socket`, for one reader and one writer at a time. Data that arrived
  /// before the connection ended can still be read.
  adverb::task<adverb::result<std::size_t>> read_some(std::span<std::byte> into);
  adverb::task<adverb::result<void>> write_all(std::span<const std::byte> bytes);

 private:
  /// Outgoing bytes are copied into one of a few buffers, each with its prepared WRITE.
  struct outgoing_buffer {
    adverb::registered_slice memory;
    adverb::send_request write;
  };

  struct incoming_message {
    adverb::registered_slice memory;
    adverb::receive_request receive;
  };

  valkey_stream(adverb::queue_pair& connection, role side, valkey_traffic& traffic,
                adverb::registered_slice window, adverb::registered_slice own_memory);

  adverb::task<adverb::result<void>> serve(const user& use);
  adverb::task<void> receive_until_the_end();
  adverb::result<void> take_data(std::uint32_t length);
  adverb::task<adverb::result<void>> take_message(std::span<const std::byte> wire);
  adverb::task<void> announce_and_keep_alive();
  adverb::task<adverb::result<void>> send(valkey_message message, adverb::registered_slice buffer);
  adverb::task<adverb::result<void>> wait_for_room();
  adverb::task<adverb::result<void>> flush();

  adverb::queue_pair& connection_;
  role side_;
  valkey_traffic& traffic_;
  std::optional<adverb::error> ending_;

  adverb::registered_slice window_;
  std::uint32_t filled_ = 0;
  std::uint32_t consumed_ = 0;
  adverb::event has_input_;
  adverb::event window_is_free_;
  std::vector<incoming_message> incoming_;  ///< A ring, in the order of posting.

  adverb::remote_slice peer_room_;  ///< What is left of the peer's window.
  adverb::event has_room_;
  std::vector<outgoing_buffer> outgoing_;
  std::size_t current_outgoing_ = 0;
  adverb::registered_slice announcement_;
  adverb::registered_slice feature_reply_;
};

}  // namespace kv
