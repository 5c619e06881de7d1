#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/gid.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/transport.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace adverb::detail {

/// What an operator may choose: each from the options, or else from the environment.
struct fabric_settings {
  struct port_name {
    [[nodiscard]] bool matches(std::string_view name, std::uint8_t number) const noexcept {
      return name == device && port.value_or(number) == number;
    }

    std::string device;
    std::optional<std::uint8_t> port;
  };

  /// Checks the form only. Errors: invalid_argument.
  static result<fabric_settings> from(const queue_pair_options& options);

  [[nodiscard]] bool allows(std::string_view device, std::uint8_t port) const noexcept;
  [[nodiscard]] bool allows(transport way) const noexcept {
    return transports.empty() || transports.contains(way) || way == transport::sim;
  }
  /// Why `way` is not allowed.
  [[nodiscard]] std::string explain_ban() const;
  /// Whether any of them must be found on this host.
  [[nodiscard]] bool names_hardware() const noexcept {
    return !ports.empty() || gid_index || gid_subnet || pkey;
  }

  std::vector<port_name> ports;
  std::optional<std::uint8_t> gid_index;
  std::optional<subnet> gid_subnet;
  std::optional<std::uint16_t> pkey;
  std::optional<std::uint8_t> traffic_class;
  std::uint8_t service_level = 0;
  transport_set transports;
  /// The negotiated features of connecting, which ADVERB_CONNECT_DISABLE turns off.
  bool sets_up_directly = true;
  bool checks_identity = true;

  /// For errors: where four of them came from, and their text, as in `ADVERB_GID is "3"`.
  std::string ports_origin;
  std::string gid_origin;
  std::string pkey_origin;
  bool transports_are_an_option = false;
};

/// The names in a list with commas between them, without the spaces around them.
[[nodiscard]] std::vector<std::string_view> split_list(std::string_view list);
/// Empty if it is not set.
[[nodiscard]] std::string_view environment_variable(const char* name) noexcept;

}  // namespace adverb::detail
