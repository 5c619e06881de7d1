#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace adverb::detail {

/// What can run out. A listener tells its clients by these numbers, so they are fixed.
enum class resource : std::uint8_t {
  unnamed,
  memory,
  address_space,
  mappings,
  locked_memory,
  descriptors,
  system_files,
  descriptors_in_flight,
  file_size,
  threads,
  epoll_watches,
  ports,
  socket_buffers,
  device_objects,
  handshakes,
};

inline constexpr std::size_t resource_count = static_cast<std::size_t>(resource::handshakes) + 1;

/// Makes `out_of_resources` errors whose message names the limit and the remedy. Those that are
/// `noexcept` allocate nothing. `error::from_errno` does the same where `errno` alone tells the
/// limit.
struct shortage {
  static error of(resource lacking, literal operation = "", int number = 0) noexcept;
  /// For the `errno` value of an `mmap` of so many bytes.
  static error from_mmap(int number, literal operation, std::size_t bytes) noexcept;
  /// For the `errno` value of a call that makes an object on an RDMA device.
  static error from_device(int number, literal operation) noexcept;
  /// The same for a region or a queue, which also pins memory.
  static error from_pinning(int number, literal operation) noexcept;
  /// Fails if descriptors are running out. For after a library's call that reports that as
  /// something else.
  static result<void> check_descriptors(literal operation = "") noexcept;
  /// For what a listener says that it lacks, which may be any number.
  static error at_listener(resource lacking);

  static resource lacking_in(const error& failure) noexcept { return failure.lacking_; }
  /// The parts of the message. Both are empty for `unnamed`.
  static std::string cause(resource lacking);
  static std::string_view remedy(resource lacking) noexcept;
};

}  // namespace adverb::detail
