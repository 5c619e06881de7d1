#include <adverb/verbs/internal/rdma_devices.hpp>
#include <adverb/verbs/internal/removal_watch.hpp>

#include <linux/netlink.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <string_view>
#include <utility>

namespace adverb::detail {
namespace {

constinit thread_local removal_watch* watch_of_this_reactor = nullptr;

}  // namespace

counted_ptr<removal_watch> removal_watch::share() {
  if (watch_of_this_reactor != nullptr) return counted_ptr{watch_of_this_reactor};
  return make_counted<removal_watch>();
}

removal_watch::removal_watch()
    : socket_(
          ::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT)) {
  const sockaddr_nl from_kernel{.nl_family = AF_NETLINK, .nl_groups = 1};
  if (::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&from_kernel), sizeof from_kernel) !=
      0)
    return;
  watch_.start(socket_.get(), POLLIN);
  on_shutdown_.enable();
  watch_of_this_reactor = this;
}

removal_watch::~removal_watch() { on_reactor_shutdown(); }

void removal_watch::on_reactor_shutdown() noexcept {
  if (watch_of_this_reactor == this) watch_of_this_reactor = nullptr;
  releasing_.abandon();
}

void removal_watch::on_uevents(poll_events /*events*/) noexcept {
  // Each begins with its action and the device's path, and the rest is of no interest.
  std::array<char, 512> text{};
  while (::recv(socket_.get(), text.data(), text.size() - 1, 0) > 0) {
    const std::string_view first_line{text.data()};
    if (first_line.starts_with("remove@") &&
        first_line.find("/infiniband") != std::string_view::npos)
      is_due_ = true;
  }
  release_if_due();
}

void removal_watch::release_if_due() noexcept {
  if (!releasing_.running() && std::exchange(is_due_, false)) {
    releasing_.start([] { release_removed_devices(); });
  }
}

}  // namespace adverb::detail
