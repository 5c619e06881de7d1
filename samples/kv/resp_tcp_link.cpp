#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <chrono>

#include "kv/resp_link.hpp"

namespace kv {
namespace {

using adverb::result;
using adverb::task;

/// Gets its traffic times from the kernel, which sees that the peer is reading long before the
/// socket becomes writable.
class tcp_link final : public resp_link {
 public:
  explicit tcp_link(adverb::stream_socket socket) : socket_(std::move(socket)) {}

  task<result<void>> serve_on(const adverb::mailbox& core, const answerer& answer) override {
    const auto serve = [&]() -> task<void> {
      co_await answer();
      released_ = socket_.release();
    };
    co_return co_await adverb::run_on(core, serve);
  }

  task<result<std::size_t>> read_some(std::span<std::byte> into) override {
    return socket_.read_some(into);
  }
  task<result<void>> write_all(std::span<const std::byte> bytes) override {
    return socket_.write_all(bytes);
  }
  [[nodiscard]] std::string peer_name() const override {
    const auto peer = socket_.peer_address();
    return peer ? peer->to_string() : "that has gone";
  }

  [[nodiscard]] adverb::duration since_last_sent() const noexcept override {
    return std::chrono::milliseconds{state().tcpi_last_data_sent};
  }
  [[nodiscard]] adverb::duration since_last_received() const noexcept override {
    return std::chrono::milliseconds{state().tcpi_last_data_recv};
  }
  [[nodiscard]] bool has_unsent_output() const noexcept override { return has_bytes(TIOCOUTQ); }
  [[nodiscard]] bool has_unread_input() const noexcept override { return has_bytes(FIONREAD); }
  [[nodiscard]] bool has_gone() const noexcept override { return state().tcpi_state == TCP_CLOSE; }

  void drop() noexcept override {
    // With a linger time of 0, close resets the connection and frees the kernel's unsent replies.
    const linger none{.l_onoff = 1, .l_linger = 0};
    ::setsockopt(fd_, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    ::shutdown(fd_, SHUT_RDWR);
  }

 private:
  [[nodiscard]] tcp_info state() const noexcept {
    tcp_info info{};
    socklen_t size = sizeof info;
    ::getsockopt(fd_, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
  }

  [[nodiscard]] bool has_bytes(unsigned long queue) const noexcept {
    int count = 0;
    return ::ioctl(fd_, queue, &count) == 0 && count > 0;
  }

  adverb::stream_socket socket_;
  int fd_ = socket_.native_handle();
  /// The core does not close the socket, so that its descriptor number can't be reused meanwhile.
  adverb::file_descriptor released_;
};

}  // namespace

std::unique_ptr<resp_link> make_tcp_link(adverb::stream_socket socket) {
  return std::make_unique<tcp_link>(std::move(socket));
}

}  // namespace kv
