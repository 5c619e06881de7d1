#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "transfer_wire.hpp"

namespace adverb::detail::transfers {

/// The memory of a mapped segment: a sealed memfd, whose name tells its run and its serial number.
class segment_file {
 public:
  static result<segment_file> create(std::uint64_t run, std::uint64_t segment, std::uint64_t size);
  /// Maps the owner's file through /proc. Gives nothing if the owner is on another host or in
  /// another PID namespace, or this process may not open its files.
  static std::optional<segment_file> map(const reply& described);

  [[nodiscard]] std::span<std::byte> bytes() const noexcept {
    return {mapping_.get(), mapping_.get_deleter().size};
  }
  /// The owner may have described the segment differently at another time.
  [[nodiscard]] bool serves(std::uint64_t size, access wanted) const noexcept {
    return size == bytes().size() && (is_writable_ || wanted == access::remote_read);
  }

  /// These two are for the owner.
  [[nodiscard]] file_location location() const noexcept;
  /// Frees the pages, which peers' mappings would otherwise keep.
  void discard() const noexcept;

 private:
  struct unmap {
    void operator()(std::byte* start) const noexcept;
    std::size_t size;
  };

  static result<segment_file> map_whole(const file_descriptor& file, std::uint64_t size,
                                        int protection);

  file_descriptor file_;
  bool is_writable_ = false;
  std::unique_ptr<std::byte, unmap> mapping_{nullptr, unmap{0}};
};

}  // namespace adverb::detail::transfers
