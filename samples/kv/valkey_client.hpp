#pragma once

#include <adverb/adverb.hpp>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kv {

/// A reply in Redis's protocol that is not an array.
struct resp_value {
  /// Parses the reply at the start of `wire`. Returns `nullopt` if the reply is incomplete.
  /// Errors: protocol_violation.
  static adverb::result<std::optional<resp_value>> parse(std::string_view wire);

  bool is_error = false;
  std::optional<std::string> text;  ///< A string, a number or an error. Empty for null.
};

struct valkey_call_options {
  std::optional<std::string> password;
  /// The limit for connecting, and for each piece of the command and of the reply.
  adverb::duration timeout = std::chrono::seconds{10};
};

/// Connects to a server of Valkey's RDMA protocol, runs one command, and returns the reply's text.
/// Errors: any error of connecting; permission_denied or remote_failure, for an error reply.
adverb::task<adverb::result<std::optional<std::string>>> call_valkey(
    std::string address, std::vector<std::string> command, valkey_call_options options);

}  // namespace kv
