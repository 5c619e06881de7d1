#pragma once

#include <adverb/adverb.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace kv {

/// The connection of a Redis client: a TCP socket, or a queue pair that speaks Valkey's protocol.
/// The listener's reactor owns it, and one core reads and writes it.
class resp_link {
 public:
  using answerer = std::function<adverb::task<void>()>;

  resp_link() = default;
  resp_link(resp_link&&) = delete;
  virtual ~resp_link() = default;

  /// Runs `answer` on `core`, until `answer` returns or the link is dropped. Returns the
  /// connection's error, if any. A client that simply disconnects is not an error.
  virtual adverb::task<adverb::result<void>> serve_on(const adverb::mailbox& core,
                                                      const answerer& answer) = 0;

  // `answer` calls these. They work as on a `stream_socket`.
  virtual adverb::task<adverb::result<std::size_t>> read_some(std::span<std::byte> into) = 0;
  virtual adverb::task<adverb::result<void>> write_all(std::span<const std::byte> bytes) = 0;
  [[nodiscard]] virtual std::string peer_name() const = 0;

  // The listener's reactor calls these while `answer` runs.
  [[nodiscard]] virtual adverb::duration since_last_sent() const noexcept = 0;
  [[nodiscard]] virtual adverb::duration since_last_received() const noexcept = 0;
  /// Whether some written data is still waiting for the client to read it.
  [[nodiscard]] virtual bool has_unsent_output() const noexcept = 0;
  [[nodiscard]] virtual bool has_unread_input() const noexcept = 0;
  [[nodiscard]] virtual bool has_gone() const noexcept = 0;
  /// Ends the connection, which makes `answer` return.
  virtual void drop() noexcept = 0;
};

std::unique_ptr<resp_link> make_tcp_link(adverb::stream_socket socket);
std::unique_ptr<resp_link> make_rdma_link(adverb::connection_request request);

}  // namespace kv
