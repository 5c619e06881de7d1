#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace adverb {

/// The protobuf message `tensorflow.RecvBufRespExtra`, whose one field is `bytes tensor_content =
/// 1`. A rendezvous that does not use RDMA READs carries its data in these messages.
class recv_buf_resp_extra {
 public:
  /// Parses the protobuf encoding, and skips unknown fields. Newer versions of TensorFlow repeat
  /// field 1. This concatenates the repeats, whereas protobuf would keep only the last.
  /// Errors: protocol_violation, for input that is truncated or malformed.
  static result<recv_buf_resp_extra> parse(std::span<const std::byte> wire);
  /// Returns the same encoding as protobuf. Empty content is encoded as no bytes.
  [[nodiscard]] std::vector<std::byte> serialize() const;

  [[nodiscard]] std::span<const std::byte> tensor_content() const noexcept { return content_; }
  void set_tensor_content(std::span<const std::byte> content) {
    content_ = std::vector(content.begin(), content.end());
  }
  void clear() noexcept { content_.clear(); }
  /// As in protobuf, replaces the content with that of `other`, unless `other` is empty.
  void merge_from(const recv_buf_resp_extra& other) {
    if (!other.content_.empty()) content_ = other.content_;
  }

  bool operator==(const recv_buf_resp_extra&) const = default;

 private:
  std::vector<std::byte> content_;
};

}  // namespace adverb
