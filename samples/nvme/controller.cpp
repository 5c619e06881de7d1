#include "nvme/controller.hpp"

#include <algorithm>

namespace nvme {
namespace {

enum class admin_opcode : std::uint8_t {
  get_log_page = 0x02,
  identify = 0x06,
  abort = 0x08,
  set_features = 0x09,
  get_features = 0x0a,
  asynchronous_event_request = 0x0c,
  keep_alive = 0x18,
};

enum class fabrics_type : std::uint8_t { property_set = 0, property_get = 4 };

/// Each value is the property's offset.
enum class property : std::uint32_t {
  capabilities = 0,
  version = 0x08,
  configuration = 0x14,
  status = 0x1c,
};

/// The values of CNS.
enum class identify_data : std::uint8_t {
  of_namespace = 0,
  of_controller = 1,
  active_namespaces = 2,
  namespace_identifiers = 3,
};

enum class log_page : std::uint8_t { errors = 1, health = 2, firmware = 3, discovery = 0x70 };

enum class feature : std::uint8_t {
  volatile_write_cache = 0x06,
  number_of_queues = 0x07,
  asynchronous_events = 0x0b,
  keep_alive_timer = 0x0f,
};

// Bits of CC.
constexpr std::uint32_t enable_bit = 1;
/// The command set, the memory page size and the arbitration. Only 0 is supported for each.
constexpr std::uint32_t choice_bits = 0x3ff0;
constexpr std::uint32_t shutdown_bits = 0xc000;
// Bits of CSTS.
constexpr std::uint32_t ready_bit = 1;
constexpr std::uint32_t fatal_bit = 2;
constexpr std::uint32_t shutdown_complete = 8;

/// MQES, contiguous queues, 8 s to become ready, and the NVM command set.
constexpr std::uint64_t capabilities =
    (max_queue_entries - 1U) | (1U << 16U) | (16U << 24U) | (std::uint64_t{1} << 37U);

admin_reply with_data(command given, page data, std::uint32_t length) {
  const data_location where = given.locate_data(direction::to_host, length);
  if (where.verdict != status::success) return {{where.verdict}};
  return {.data = std::move(data), .target = where.remote};
}

}  // namespace

bool subsystem_description::allows(const host_identity& host) const noexcept {
  return allowed_hosts.empty() || std::ranges::count(allowed_hosts, host.nqn) > 0;
}

admin_reply controller::execute(command given) {
  if (given.opcode() == fabrics_opcode) {
    switch (fabrics_type{given.field<std::uint8_t>(4)}) {
      case fabrics_type::property_set: return set_property(given);
      case fabrics_type::property_get: return {get_property(given)};
    }
    return {{status::invalid_opcode}};
  }
  if ((status_ & ready_bit) == 0) return {{status::command_sequence_error}};
  switch (admin_opcode{given.opcode()}) {
    case admin_opcode::get_log_page: return get_log_page(given);
    case admin_opcode::identify: return identify(given);
    case admin_opcode::abort: return {{.value = 1}};  // "Not aborted", which is always allowed.
    case admin_opcode::set_features: return {set_feature(given)};
    case admin_opcode::get_features: return {get_feature(given)};
    case admin_opcode::keep_alive: return {};
    case admin_opcode::asynchronous_event_request:
      if (event_requests_ == max_event_requests) return {{status::event_request_limit_exceeded}};
      ++event_requests_;
      return {.first = admin_reply::step::hold};
  }
  return {{status::invalid_opcode}};
}

completion controller::check_io_queue(const connect_request& request) const noexcept {
  if (request.host != request_.host) return invalid(connect_parameter::host_nqn);
  if (is_discovery() || request.subsystem_nqn != subsystem_.nqn) {
    return invalid(connect_parameter::subsystem_nqn);
  }
  if (request.queue_id > io_queues_) return invalid(connect_parameter::queue_id);
  if (status_ != ready_bit) return {status::command_sequence_error};
  return {.value = id_};
}

void controller::fail() noexcept { status_ = (status_ & ready_bit) | fatal_bit; }

std::chrono::milliseconds controller::keep_alive_timeout() const noexcept {
  // Any host may create a discovery controller and need not send Keep Alive, so its life is capped.
  constexpr std::chrono::milliseconds longest = std::chrono::minutes{2};
  const std::chrono::milliseconds asked = request_.keep_alive_timeout;
  return is_discovery() && (asked.count() == 0 || asked > longest) ? longest : asked;
}

completion controller::get_property(command given) const noexcept {
  const property which{given.dword(11)};
  const unsigned size_code = given.field<std::uint8_t>(40) & 7U;
  if (size_code != (which == property::capabilities ? 1 : 0)) return {status::invalid_field};
  switch (which) {
    case property::capabilities: return {.value = capabilities};
    case property::version: return {.value = specification_version};
    case property::configuration: return {.value = configuration_};
    case property::status: return {.value = status_};
  }
  return {status::invalid_field};
}

admin_reply controller::set_property(command given) noexcept {
  if (property{given.dword(11)} != property::configuration ||
      (given.field<std::uint8_t>(40) & 7U) != 0) {
    return {{status::invalid_field}};
  }
  const bool was_enabled = (std::exchange(configuration_, given.dword(12)) & enable_bit) != 0;
  if ((configuration_ & shutdown_bits) != 0) {
    status_ |= shutdown_complete;
    return {.first = is_discovery() ? admin_reply::step::none : admin_reply::step::sync};
  }
  if ((configuration_ & enable_bit) == 0) {
    status_ = event_requests_ = 0;
    io_queues_ = max_io_queues;
    return {.first = is_discovery() ? admin_reply::step::none : admin_reply::step::end_io_queues};
  }
  if (!was_enabled) status_ = (configuration_ & choice_bits) == 0 ? ready_bit : fatal_bit;
  return {};
}

admin_reply controller::identify(command given) const {
  const auto reply = [&](page data) { return with_data(given, std::move(data), identify_bytes); };
  const identify_data wanted{given.field<std::uint8_t>(40)};
  if (wanted == identify_data::of_controller) {
    return reply(identify_controller(request_.subsystem_nqn, id_));
  }
  if (is_discovery() || wanted > identify_data::namespace_identifiers) {
    return {{status::invalid_field}};
  }
  if (wanted == identify_data::active_namespaces && given.namespace_id() < all_namespaces - 1) {
    return reply(active_namespace_list(given.namespace_id()));
  }
  if (given.namespace_id() != the_namespace) return {{status::invalid_namespace}};
  return reply(wanted == identify_data::of_namespace ? identify_namespace(subsystem_.disk)
                                                     : namespace_identifiers(subsystem_.nqn));
}

admin_reply controller::get_log_page(command given) const {
  const log_page wanted{given.field<std::uint8_t>(40)};
  if (is_discovery() != (wanted == log_page::discovery)) return {{status::invalid_log_page}};
  page log;
  switch (wanted) {
    case log_page::errors: log = error_log(); break;
    case log_page::health: log = health_log(); break;
    case log_page::firmware: log = firmware_log(); break;
    case log_page::discovery:
      log = subsystem_.allows(request_.host) ? discovery_log(subsystem_.nqn, port_)
                                             : discovery_log(std::nullopt, port_);
      break;
    default: return {{status::invalid_log_page}};
  }
  // The count of dwords is zero-based, and spans dwords 10 and 11.
  const std::uint64_t length = 4 * (given.field<std::uint32_t>(42) + std::uint64_t{1});
  const auto offset = given.field<std::uint64_t>(48);
  if (length > max_transfer_bytes || offset > log.size() || offset % 4 != 0) {
    return {{status::invalid_field}};
  }
  log.erase(log.begin(), log.begin() + static_cast<std::ptrdiff_t>(offset));
  return with_data(given, std::move(log), static_cast<std::uint32_t>(length));
}

completion controller::get_feature(command given) const noexcept {
  const std::uint32_t last_queue = io_queues_ - 1U;
  switch (feature{given.field<std::uint8_t>(40)}) {
    case feature::volatile_write_cache: return {.value = 1};
    case feature::number_of_queues: return {.value = last_queue | (last_queue << 16U)};
    case feature::asynchronous_events: return {.value = wanted_events_};
    case feature::keep_alive_timer:
      return {.value = static_cast<std::uint64_t>(keep_alive_timeout().count())};
  }
  return {status::invalid_field};
}

completion controller::set_feature(command given) noexcept {
  constexpr std::uint32_t save_bit = 1U << 31U;
  if ((given.dword(10) & save_bit) != 0) return {status::feature_not_saveable};
  const std::uint32_t value = given.dword(11);
  switch (feature{given.field<std::uint8_t>(40)}) {
    case feature::volatile_write_cache:
      return {(value & 1U) != 0 ? status::success : status::feature_not_changeable};
    case feature::number_of_queues: {
      // The numbers of submission queues and of completion queues. Both are zero-based.
      const auto [fewer, more] = std::minmax({value & 0xffffU, value >> 16U});
      if (more == 0xffff) return {status::invalid_field};
      io_queues_ = static_cast<std::uint16_t>(std::min<std::uint32_t>(fewer + 1, max_io_queues));
      return get_feature(given);
    }
    case feature::asynchronous_events: wanted_events_ = value; return {};
    case feature::keep_alive_timer:
      request_.keep_alive_timeout = std::chrono::milliseconds{value};
      return {};
  }
  return {status::invalid_field};
}

}  // namespace nvme
