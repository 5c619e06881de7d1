#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace adverb {

/// The protobuf message `tensorflow.RecvBufRespExtra`, which is `bytes tensor_content = 1`. A
/// rendezvous without RDMA carries its bytes in these.
class recv_buf_resp_extra {
 public:
  /// Skips unknown fields. Where field 1 is repeated, as newer versions of TensorFlow send it, it
  /// joins the chunks, although protobuf would keep only the last.
  /// Errors: protocol_violation, for input that is truncated or malformed.
  static result<recv_buf_resp_extra> parse(std::span<const std::byte> wire);
  /// The bytes that protobuf gives, which for empty content are none.
  [[nodiscard]] std::vector<std::byte> serialize() const;

  [[nodiscard]] std::span<const std::byte> tensor_content() const noexcept { return content_; }
  void set_tensor_content(std::span<const std::byte> content) {
    content_ = std::vector(content.begin(), content.end());
  }
  void clear() noexcept { content_.clear(); }
  /// As in protobuf, the other's content replaces this one's unless it is empty.
  void merge_from(const recv_buf_resp_extra& other) {
    if (!other.content_.empty()) content_ = other.content_;
  }

  bool operator==(const recv_buf_resp_extra&) const = default;

 private:
  std::vector<std::byte> content_;
};

}  // namespace adverb
