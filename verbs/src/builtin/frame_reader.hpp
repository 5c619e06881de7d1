#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/byte_link.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "memory_cursor.hpp"
#include "pump.hpp"
#include "thread_buffer.hpp"
#include "wire.hpp"

namespace adverb::detail::builtin {

class frame_sink {
 public:
  /// Sets `payload`, which is empty, to where that goes. Says whether to go on.
  virtual bool on_header(const frame_header& header, link_counters counters,
                         memory_cursor& payload) noexcept = 0;
  /// The payload is in. Says whether to go on.
  virtual bool on_payload(const frame_header& header) noexcept = 0;

 protected:
  ~frame_sink() = default;
};

/// Takes all that the link gives, and keeps no more than part of a header between calls.
class frame_reader {
 public:
  explicit frame_reader(const byte_link& link) : least_large_(link.least_direct_read()) {}

  result<pump_result> pump(byte_link& link, frame_sink& sink);

  /// Where the rest of a payload that has begun will go.
  [[nodiscard]] const memory_cursor& unfinished() const noexcept { return payload_; }
  [[nodiscard]] const frame_header& header() const noexcept { return header_; }
  [[nodiscard]] std::uint64_t bytes_read() const noexcept { return bytes_read_; }
  [[nodiscard]] std::uint64_t one_sided_bytes() const noexcept {
    return one_sided_begun_ - (carries_one_sided_data(header_.kind) ? payload_.remaining() : 0);
  }

 private:
  static constexpr std::size_t buffer_bytes = 128U << 10U;

  bool parse(std::span<const std::byte> bytes, frame_sink& sink) noexcept;
  /// Gives null until a header is whole.
  const std::byte* take_header(std::span<const std::byte>& bytes) noexcept;

  std::array<std::byte, frame_header::wire_size> partial_header_{};
  std::size_t partial_size_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t one_sided_begun_ = 0;
  std::uint32_t least_large_;
  /// Large payloads tend to come in a row, and little but a header should be read ahead then.
  bool expects_large_ = false;
  /// Each call leaves it empty.
  [[no_unique_address]] thread_buffer<frame_reader, buffer_bytes> buffer_;
  frame_header header_;
  memory_cursor payload_;
};

}  // namespace adverb::detail::builtin
