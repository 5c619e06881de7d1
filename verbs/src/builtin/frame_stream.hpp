#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/byte_link.hpp>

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

struct frame {
  frame_header header;
  memory_cursor payload;
};

/// How a call that moves bytes ended, if the link did not fail.
enum class pumped : bool {
  all,
  share,  ///< There may be more, but other connections must have their turn.
};

class frame_sink {
 public:
  /// Says where the payload goes, or nothing to stop reading.
  virtual std::optional<memory_cursor> on_header(const frame_header& header) noexcept = 0;
  /// The payload is in. Says whether to go on.
  virtual bool on_payload(const frame_header& header) noexcept = 0;

 protected:
  ~frame_sink() = default;
};

/// Takes all that the link gives, and keeps no more than part of a header between calls.
class frame_reader {
 public:
  result<pumped> pump(byte_link& link, frame_sink& sink);

  /// Where the rest of a payload that has begun will go.
  [[nodiscard]] const memory_cursor& unfinished() const noexcept { return payload_; }
  [[nodiscard]] const frame_header& header() const noexcept { return header_; }

 private:
  bool parse(std::span<const std::byte> bytes, frame_sink& sink) noexcept;

  std::array<std::byte, frame_header::wire_size> partial_header_{};
  std::size_t partial_size_ = 0;
  frame_header header_;
  memory_cursor payload_;
};

class frame_source {
 public:
  virtual std::optional<frame> next_frame() noexcept = 0;
  /// The memory behind the latest frame's payload is no longer needed.
  virtual void on_frame_taken() noexcept = 0;

 protected:
  ~frame_source() = default;
};

class frame_writer {
 public:
  /// Puts bytes ahead of the first frame.
  void write_preamble(std::span<const std::byte> bytes);
  result<pumped> pump(byte_link& link, frame_source& source);

  /// The rest of a payload that has begun.
  [[nodiscard]] const memory_cursor& unfinished() const noexcept { return payload_; }

 private:
  void gather(frame_source& source);
  std::byte* extend(std::size_t count);

  std::vector<std::byte> staged_;
  std::size_t staged_size_ = 0;
  std::size_t written_ = 0;
  memory_cursor payload_;  ///< Follows the staged bytes.
};

}  // namespace adverb::detail::builtin
