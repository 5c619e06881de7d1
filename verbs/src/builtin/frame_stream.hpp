#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/byte_link.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "memory_cursor.hpp"
#include "wire.hpp"

// Frames to bytes and back. Small payloads are copied, so that many share a system call; large ones
// move straight between the link and registered memory.

namespace adverb::detail::builtin {

inline constexpr std::uint32_t largest_copied_payload = 8U << 10U;
inline constexpr std::size_t batch_bytes = 64U << 10U;

/// How a call that moves bytes ended, if the link did not fail.
enum class pump_result : bool {
  all,
  budget_spent,  ///< There may be more, but other connections must have their turn.
};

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
  result<pump_result> pump(byte_link& link, frame_sink& sink);

  /// Where the rest of a payload that has begun will go.
  [[nodiscard]] const memory_cursor& unfinished() const noexcept { return payload_; }
  [[nodiscard]] const frame_header& header() const noexcept { return header_; }
  [[nodiscard]] std::uint64_t bytes_read() const noexcept { return bytes_read_; }
  [[nodiscard]] std::uint64_t one_sided_bytes() const noexcept {
    return one_sided_begun_ - (carries_one_sided_data(header_.kind) ? payload_.remaining() : 0);
  }

 private:
  bool parse(std::span<const std::byte> bytes, frame_sink& sink) noexcept;
  /// Gives null until a header is whole.
  const std::byte* take_header(std::span<const std::byte>& bytes) noexcept;

  std::array<std::byte, frame_header::wire_size> partial_header_{};
  std::size_t partial_size_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t one_sided_begun_ = 0;
  frame_header header_;
  memory_cursor payload_;
};

class frame_writer;

class frame_source {
 public:
  /// Adds frames for as long as the writer has room.
  virtual void fill(frame_writer& writer) noexcept = 0;
  /// The payload that was not copied has gone out.
  virtual void on_frame_taken() noexcept = 0;

 protected:
  ~frame_source() = default;
};

class frame_writer {
 public:
  /// Puts bytes ahead of the first frame.
  void write_preamble(std::span<const std::byte> bytes);
  result<pump_result> pump(byte_link& link, frame_source& source);

  [[nodiscard]] bool has_room() const noexcept {
    return payload_.remaining() == 0 && staged_size_ < batch_bytes;
  }
  [[nodiscard]] std::size_t staged_size() const noexcept { return staged_size_; }

  /// Says whether the payload was copied. If not, it must stay in place until `on_frame_taken`.
  [[gnu::always_inline]] bool add(const frame_header& header, const memory_cursor& payload = {}) {
    const bool copied = payload.remaining() <= largest_copied_payload;
    std::byte* const start = extend(frame_header::wire_size + (copied ? payload.remaining() : 0));
    header.encode(std::span<std::byte, frame_header::wire_size>{start, frame_header::wire_size},
                  counters);
    if (carries_one_sided_data(header.kind)) one_sided_begun_ += payload.remaining();
    if (!copied) {
      payload_is_one_sided_ = carries_one_sided_data(header.kind);
      payload_ = payload;
    } else if (payload.remaining() > 0) {
      payload.copy_rest_to(start + frame_header::wire_size);
    }
    return copied;
  }

  /// For the frames that are added from now on.
  link_counters counters;

  [[nodiscard]] std::uint64_t one_sided_bytes() const noexcept {
    return one_sided_begun_ - (payload_is_one_sided_ ? payload_.remaining() : 0);
  }

  /// The rest of a payload that has begun.
  [[nodiscard]] const memory_cursor& unfinished() const noexcept { return payload_; }

 private:
  std::byte* extend(std::size_t count) {
    staged_size_ += count;
    if (staged_size_ > staged_.size()) [[unlikely]] {
      grow();
    }
    return staged_.data() + (staged_size_ - count);
  }
  [[gnu::noinline]] void grow();

  std::vector<std::byte> staged_;
  std::size_t staged_size_ = 0;
  std::size_t written_ = 0;
  std::uint64_t one_sided_begun_ = 0;
  bool payload_is_one_sided_ = false;
  memory_cursor payload_;  ///< Follows the staged bytes.
};

}  // namespace adverb::detail::builtin
