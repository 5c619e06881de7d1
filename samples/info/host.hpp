#pragma once

// The data that adverb-info reports.

#include <adverb/adverb.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace info {

/// An entry of a port's GID table.
struct gid {
  std::uint32_t index = 0;
  adverb::rdma_gid value;
  std::string type;
  std::string interface;  ///< Only on RoCE.
};

struct port {
  std::uint8_t number = 0;
  std::string state;
  bool active = false;
  std::uint32_t mtu_bytes = 0;
  std::vector<std::string> addresses;  ///< The IP addresses by which rdma_cm reaches the port.
  std::uint16_t lid = 0;
  std::vector<gid> gids;
};

struct device_report {
  adverb::device device;
  std::vector<port> ports;
};

struct problem {
  std::string what;
  std::string remedy;
};

struct host_report {
  std::vector<device_report> devices;
  /// The RDMA ports that an address without a scheme may use, given the environment variables. The
  /// best port comes first.
  std::vector<adverb::rdma_port> choices;
  std::optional<std::uint64_t> lockable_bytes;  ///< Empty if there is no limit.
  adverb::backend_info backend;
  std::vector<problem> problems;
};

/// Call it only on the thread of a reactor.
adverb::result<host_report> inspect_host();

std::string as_text(const host_report& host);
std::string as_json(const host_report& host);

/// Describes which transport was chosen for `way`, and why.
std::string as_text(const adverb::queue_pair& way);
std::string as_json(const adverb::queue_pair& way);

}  // namespace info
