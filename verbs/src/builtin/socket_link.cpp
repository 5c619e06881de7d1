#include <adverb/runtime/detail/watch.hpp>
#include <adverb/verbs/detail/byte_link.hpp>

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <optional>

namespace adverb::detail {
namespace {

/// Makes non-blocking calls, and remembers when the next one would only say EAGAIN.
class socket_link final : public byte_link {
 public:
  explicit socket_link(file_descriptor socket) noexcept : socket_(std::move(socket)) {}

  void start(callback<> on_ready) override {
    on_ready_ = on_ready;
    watch_.start(socket_.get(), POLLIN | POLLOUT | POLLRDHUP);
  }

  void stop() noexcept override { watch_.stop(); }

  [[nodiscard]] bool hung_up() const noexcept override { return has_hung_up(socket_); }

  void set_type_of_service(std::uint8_t value) noexcept override {
    // An IPv6 socket may carry either version, and an IPv4 one refuses the second harmlessly.
    const int setting = value;
    ::setsockopt(socket_.get(), IPPROTO_IP, IP_TOS, &setting, sizeof setting);
    ::setsockopt(socket_.get(), IPPROTO_IPV6, IPV6_TCLASS, &setting, sizeof setting);
  }

  result<std::size_t> read(std::span<iovec> into) override {
    if (!readable_) return 0U;
    msghdr message{.msg_iov = into.data(), .msg_iovlen = into.size()};
    const ssize_t count = ::recvmsg(socket_.get(), &message, MSG_DONTWAIT);
    if (count == 0) return error{errc::disconnected}.with_cause("the peer closed the connection");
    std::size_t room = 0;
    for (const iovec& vector : into) room += vector.iov_len;
    // A short read emptied the socket, but an end that came with the data is reported only once.
    readable_ = count > 0 && (ending_ || static_cast<std::size_t>(count) == room);
    return outcome_of(count);
  }

  result<std::size_t> write(std::span<iovec> from) override {
    if (!writable_) return 0U;
    const msghdr message{.msg_iov = from.data(), .msg_iovlen = from.size()};
    const ssize_t count = ::sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    writable_ = count >= 0;
    return outcome_of(count);
  }

 private:
  result<std::size_t> outcome_of(ssize_t count) noexcept {
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno == EAGAIN) return 0U;
    // What the peer sent before it went can still be read.
    readable_ = ending_ = true;
    return error::from_errno(errno, "").with_code(errc::disconnected);
  }

  void on_events(poll_events events) noexcept {
    ending_ = ending_ || (events & (POLLRDHUP | POLLHUP | POLLERR)) != 0;
    readable_ = readable_ || ending_ || (events & POLLIN) != 0;
    writable_ = writable_ || ending_ || (events & POLLOUT) != 0;
    if (on_ready_) (*on_ready_)();
  }

  file_descriptor socket_;
  std::optional<callback<>> on_ready_;
  bool readable_ = false;
  bool writable_ = true;
  bool ending_ = false;
  watch watch_{callback<poll_events>::to<&socket_link::on_events>(this)};
};

}  // namespace

bool has_hung_up(const file_descriptor& socket) noexcept {
  pollfd asked{.fd = socket.get(), .events = POLLRDHUP};
  return ::poll(&asked, 1, 0) > 0;
}

std::unique_ptr<byte_link> make_socket_link(file_descriptor connected_socket) {
  return std::make_unique<socket_link>(std::move(connected_socket));
}

}  // namespace adverb::detail
