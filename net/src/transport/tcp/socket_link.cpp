#include "socket_link.hpp"

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/reactor.hpp>

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <vector>

namespace adverb::detail {
namespace {

/// Which of this thread's sockets was ready last, and how often in a row without the reactor
/// sleeping.
struct ready_streak {
  const void* link = nullptr;
  std::uint64_t sleeps = 0;
  int length = 0;
};
constinit thread_local ready_streak streak;

/// Makes non-blocking calls, and remembers when the next one would only say EAGAIN.
///
/// Hearing of data from the kernel's poll takes a microsecond more than asking for it. So a socket
/// that has all the traffic of a spinning reactor is read in every turn, until that is no longer
/// so.
class socket_link final : public byte_link {
 public:
  explicit socket_link(file_descriptor socket) noexcept : socket_(std::move(socket)) {}

  void start(callback<> on_ready) override {
    on_ready_ = on_ready;
    if (!watch_.active()) start_watch();
  }

  void stop() noexcept override {
    watch_.stop();
    retry_watch_.cancel();
    spinner_.reset();
  }

  [[nodiscard]] bool hung_up() const noexcept override { return has_hung_up(socket_); }

  [[nodiscard]] bool has_input() const noexcept override {
    return !unread_.empty() || is_readable(socket_);
  }

  void set_type_of_service(std::uint8_t value) noexcept override {
    // An IPv6 socket may carry either version, and an IPv4 one refuses the second harmlessly.
    const int setting = value;
    ::setsockopt(socket_.get(), IPPROTO_IP, IP_TOS, &setting, sizeof setting);
    ::setsockopt(socket_.get(), IPPROTO_IPV6, IPV6_TCLASS, &setting, sizeof setting);
  }

  result<std::size_t> read(std::span<iovec> into) override {
    if (!unread_.empty()) return take_unread(into);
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

  [[nodiscard]] std::uint32_t least_direct_read() const noexcept override { return 32U << 10U; }

  [[nodiscard]] bool drained() const noexcept override { return unread_.empty() && !readable_; }

  result<std::size_t> write(std::span<iovec> from) override {
    if (!writable_) return 0U;
    const msghdr message{.msg_iov = from.data(), .msg_iovlen = from.size()};
    const ssize_t count = ::sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    writable_ = count >= 0;
    const result<std::size_t> outcome = outcome_of(count);
    if (!writable_ && spinner_) watch();
    return outcome;
  }

 private:
  static constexpr int streak_before_spinning = 16;
  static constexpr int idle_reads_before_watching = 1024;

  struct spinner final : poller {
    explicit spinner(socket_link& its_link) : link(its_link) { add_feeding_poller(*this); }
    bool poll() noexcept override { return link.read_ahead(); }
    void arm() noexcept override { link.watch(); }

    socket_link& link;
    int idle_reads = 0;
  };

  void start_watch() { watch_.start(socket_.get(), POLLIN | POLLOUT | POLLRDHUP); }

  /// In place of spinning.
  void watch() noexcept try {
    if (!watch_.active()) start_watch();
  } catch (const std::bad_alloc&) {
    retry_watch_.start(deadline_after(std::chrono::milliseconds{1}));
  }

  void leave_to_parent() noexcept { socket_ = {}; }

  void spin_if_busy() noexcept {
    const std::uint64_t sleeps = sleeps_of_this_reactor();
    streak = {this, sleeps, streak.link == this && streak.sleeps == sleeps ? streak.length + 1 : 0};
    if (streak.length < streak_before_spinning || !writable_ || ending_) return;
    streak = {};
    try {
      ahead_.resize(2048);
    } catch (const std::bad_alloc&) {
      return;
    }
    watch_.stop();
    spinner_.emplace(*this);
  }

  bool read_ahead() noexcept {
    if (watch_.active()) {
      spinner_.reset();
      return false;
    }
    const ssize_t count =
        unread_.empty() ? ::recv(socket_.get(), ahead_.data(), ahead_.size(), MSG_DONTWAIT) : 0;
    if (count <= 0) {
      // The watch also hears of the end of the stream.
      if (count == 0 || errno != EAGAIN || ++spinner_->idle_reads == idle_reads_before_watching)
        watch();
      return false;
    }
    spinner_->idle_reads = 0;
    unread_ = std::span{ahead_}.first(static_cast<std::size_t>(count));
    readable_ = unread_.size() == ahead_.size();
    (*on_ready_)();
    return true;
  }

  std::size_t take_unread(std::span<iovec> into) noexcept {
    const std::size_t before = unread_.size();
    for (const iovec& vector : into) {
      const std::size_t length = std::min(vector.iov_len, unread_.size());
      std::memcpy(vector.iov_base, unread_.data(), length);
      unread_ = unread_.subspan(length);
    }
    return before - unread_.size();
  }

  result<std::size_t> outcome_of(ssize_t count) noexcept {
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno == EAGAIN && !watch_refused_) return 0U;
    return failure_of_call(errno);
  }

  [[gnu::cold]] error failure_of_call(int number) noexcept {
    // What the peer sent before it went can still be read.
    readable_ = ending_ = true;
    if (number == EAGAIN) return shortage::of(resource::epoll_watches);
    const error failure = error::from_errno(number, "");
    return failure == errc::out_of_resources ? failure : failure.with_code(errc::disconnected);
  }

  void on_events(poll_events events) noexcept {
    if ((events & (POLLRDHUP | POLLHUP | POLLERR)) != 0) {
      ending_ = true;
      watch_refused_ = (events & poll_refused) != 0;
    }
    readable_ = readable_ || ending_ || (events & POLLIN) != 0;
    writable_ = writable_ || ending_ || (events & POLLOUT) != 0;
    spin_if_busy();
    (*on_ready_)();
  }

  file_descriptor socket_;
  std::optional<callback<>> on_ready_;
  bool readable_ = false;
  bool writable_ = true;
  bool ending_ = false;
  bool watch_refused_ = false;
  std::vector<std::byte> ahead_;
  std::span<const std::byte> unread_;
  std::optional<spinner> spinner_;
  detail::watch watch_{callback<poll_events>::to<&socket_link::on_events>(this)};
  timer retry_watch_{callback<>::to<&socket_link::watch>(this)};
  fork_hook on_fork_{callback<>::to<&socket_link::leave_to_parent>(this)};
};

}  // namespace

std::unique_ptr<byte_link> make_socket_link(file_descriptor&& connected_socket) {
  return std::make_unique<socket_link>(std::move(connected_socket));
}

}  // namespace adverb::detail
