#include "file_passing.hpp"

#include <adverb/runtime/detail/pinned.hpp>

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <span>

namespace adverb::detail::shm {
namespace {

/// One byte, with room for `count` descriptors and no more, so that the kernel closes any others.
struct envelope : pinned {
  explicit envelope(std::size_t count) noexcept {
    message.msg_controllen = CMSG_LEN(count * sizeof(int));
  }

  std::byte content{};
  iovec vector{&content, 1};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(most_descriptors * sizeof(int))> control{};
  msghdr message{.msg_iov = &vector, .msg_iovlen = 1, .msg_control = control.data()};
};

result<void> send_descriptors(const file_descriptor& socket,
                              std::span<const int> numbers) noexcept {
  envelope sent{numbers.size()};
  cmsghdr* const header = CMSG_FIRSTHDR(&sent.message);
  *header = {.cmsg_len = CMSG_LEN(numbers.size_bytes()),
             .cmsg_level = SOL_SOCKET,
             .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), numbers.data(), numbers.size_bytes());
  if (::sendmsg(socket.get(), &sent.message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1) return {};
  return error::from_errno(errno, "send shared memory");
}

}  // namespace

result<void> send_files(const file_descriptor& socket, const shared_files& files) noexcept {
  return send_descriptors(socket, std::array{files.rings.get(), files.lane.get()});
}

void send_shortage(const file_descriptor& socket, resource lacking) noexcept {
  // A byte of 0 comes with the files.
  if (lacking == resource::unnamed) lacking = resource::memory;
  ::send(socket.get(), &lacking, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

result<shared_files> receive_files(const file_descriptor& socket) {
  std::array numbers{-1, -1};
  envelope got{numbers.size()};
  if (::recvmsg(socket.get(), &got.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) {
    return error{errc::disconnected}.with_cause("the listener hung up");
  }
  const cmsghdr* const header = CMSG_FIRSTHDR(&got.message);
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    std::memcpy(numbers.data(), CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
  }
  shared_files files{file_descriptor{numbers[0]}, file_descriptor{numbers[1]}};
  if (!files.lane && (got.message.msg_flags & MSG_CTRUNC) != 0) {
    return error::from_errno(EMFILE, "");
  }
  if (files.rings) return files;
  if (got.content != std::byte{0}) return shortage::at_listener(static_cast<resource>(got.content));
  return error{errc::protocol_violation}.with_cause("the listener sent no shared memory");
}

// The kernel tells the count in no other way than by refusing to send.
result<void> check_room_in_flight(const file_descriptor& any, std::size_t count) noexcept {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return error::from_errno(errno, "send shared memory");
  }
  const file_descriptor near{ends[0]};
  const file_descriptor far{ends[1]};
  std::array<int, most_descriptors> numbers{};
  numbers.fill(any.get());
  const auto copies = std::span{numbers}.first(count);
  const result<void> sent = send_descriptors(near, copies);
  return sent ? send_descriptors(near, copies.first(1)) : sent;
}

}  // namespace adverb::detail::shm
