#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/result.hpp>

#include <cerrno>
#include <utility>

namespace adverb {
namespace {

detail::resource resource_behind(int number) noexcept {
  using enum detail::resource;
  switch (number) {
    case ENOMEM: return memory;
    case EMFILE: return descriptors;
    case ENFILE: return system_files;
    case ETOOMANYREFS: return descriptors_in_flight;
    case EFBIG: return file_size;
    case ENOBUFS: return socket_buffers;
    default: return unnamed;
  }
}

errc nearest_code(int number) noexcept {
  if (resource_behind(number) != detail::resource::unnamed) return errc::out_of_resources;
  switch (number) {
    case ETIMEDOUT: return errc::timed_out;
    case EBADF:
    case EINVAL: return errc::invalid_argument;
    case EMSGSIZE: return errc::too_large;
    case ENOSYS:
    case EAFNOSUPPORT:
    case EOPNOTSUPP: return errc::unsupported;
    case EACCES:
    case EPERM: return errc::permission_denied;
    case EADDRNOTAVAIL: return errc::invalid_address;
    case EADDRINUSE: return errc::address_in_use;
    case ENODEV: return errc::no_device;
    case ENETDOWN:
    case ENETUNREACH: return errc::no_route;
    case EHOSTDOWN:
    case EHOSTUNREACH: return errc::unreachable;
    case ECONNREFUSED: return errc::refused;
    case ECONNABORTED:
    case ECONNRESET:
    case ENOTCONN:
    case EPIPE: return errc::disconnected;
    default: return errc::system;
  }
}

class adverb_category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "adverb"; }

  [[nodiscard]] std::string message(int value) const override {
    return std::string{to_string(static_cast<errc>(value))};
  }

  /// Lets a code equal each `std::errc` that maps to it.
  [[nodiscard]] bool equivalent(int value,
                                const std::error_condition& condition) const noexcept override {
    if (condition.category() != std::generic_category()) {
      return error_category::equivalent(value, condition);
    }
    // Only in this direction: the kernel's ECANCELED is not the result of a stop request.
    const errc code =
        condition.value() == ECANCELED ? errc::cancelled : nearest_code(condition.value());
    return code != errc::system && code == static_cast<errc>(value);
  }
};

}  // namespace

struct error::context {
  std::string peer;
  std::string cause;
  std::string remedy;
  std::any attachment;
  std::optional<std::int32_t> application_code;
};

error error::from_errno(int number, literal operation) noexcept {
  error failure{nearest_code(number), operation};
  failure.lacking_ = resource_behind(number);
  failure.system_code_ = number;
  return failure;
}

std::string error::message() const {
  std::string text{operation_.view()};
  const auto append = [&text](std::string_view separator, std::string_view part) {
    if (part.empty()) return;
    if (!text.empty()) text += separator;
    text += part;
  };
  const context none;
  const context& parts = context_ ? *context_ : none;
  append(" ", parts.peer);
  append(": ", to_string(code_));
  if (parts.application_code) text += fmt::format(" (code {})", *parts.application_code);
  append(": ", parts.cause);
  append(": ", detail::shortage::cause(lacking_));
  if (system_code_ != 0) text += " (" + std::generic_category().message(system_code_) + ")";
  append("; ", parts.remedy.empty() ? detail::shortage::remedy(lacking_) : parts.remedy);
  return text;
}

error error::with_code(errc code) const noexcept {
  error changed = *this;
  changed.code_ = code;
  return changed;
}

error error::with_operation(literal operation) const noexcept {
  error changed = *this;
  changed.operation_ = operation;
  return changed;
}

template <class Part, class Value>
error error::with(Part context::* part, Value value) const noexcept try {
  auto parts = context_ ? std::make_shared<context>(*context_) : std::make_shared<context>();
  (*parts).*part = std::move(value);
  error changed = *this;
  changed.context_ = std::move(parts);
  return changed;
} catch (const std::bad_alloc&) {
  return *this;
}

std::optional<std::int32_t> error::application_code() const noexcept {
  return context_ ? context_->application_code : std::nullopt;
}

error error::with_application_code(std::int32_t code) const noexcept {
  return with(&context::application_code, code);
}

error error::with_peer(detail::error_text peer) const noexcept {
  return with(&context::peer, peer.view());
}

error error::with_cause(detail::error_text cause) const noexcept {
  return with(&context::cause, cause.view());
}

error error::with_remedy(detail::error_text remedy) const noexcept {
  return with(&context::remedy, remedy.view());
}

error error::with_any_attachment(std::any value) const noexcept {
  error changed = with(&context::attachment, std::move(value));
  // The old attachment may be untrue now, so it goes even if there is no memory for a copy.
  if (changed.context_ == context_ && context_ && context_->attachment.has_value()) {
    changed.context_ = nullptr;
  }
  return changed;
}

const std::any* error::any_attachment() const noexcept {
  return context_ ? &context_->attachment : nullptr;
}

error::operator std::error_code() const noexcept {
  if (code_ == errc::system && system_code_ != 0) return {system_code_, std::generic_category()};
  return make_error_code(code_);
}

void detail::throw_error(const error& failure) { throw exception{failure}; }

std::error_code make_error_code(errc code) noexcept {
  static const adverb_category category;
  return {static_cast<int>(code), category};
}

std::string_view to_string(errc code) noexcept {
  switch (code) {
    case errc::cancelled: return "cancelled";
    case errc::timed_out: return "timed out";
    case errc::closed: return "closed";
    case errc::invalid_argument: return "invalid argument";
    case errc::invalid_state: return "invalid state";
    case errc::out_of_range: return "out of range";
    case errc::too_large: return "too large";
    case errc::length_mismatch: return "length mismatch";
    case errc::unsupported: return "unsupported";
    case errc::out_of_resources: return "out of resources";
    case errc::permission_denied: return "permission denied";
    case errc::invalid_address: return "invalid address";
    case errc::name_not_found: return "name not found";
    case errc::address_in_use: return "address in use";
    case errc::no_device: return "no RDMA device";
    case errc::no_route: return "no route";
    case errc::unreachable: return "unreachable";
    case errc::refused: return "refused";
    case errc::rejected: return "rejected";
    case errc::disconnected: return "disconnected";
    case errc::protocol_violation: return "protocol violation";
    case errc::local_access: return "local access error";
    case errc::remote_access: return "remote access error";
    case errc::remote_failure: return "remote failure";
    case errc::receiver_not_ready: return "receiver not ready";
    case errc::effect_unknown: return "remote effect unknown";
    case errc::device_failure: return "device failure";
    case errc::end_of_stream: return "end of stream";
    case errc::handler_failed: return "handler failed";
    case errc::already_exists: return "already exists";
    case errc::aborted: return "aborted";
    case errc::system: return "system error";
    case errc::not_found: return "not found";
    case errc::application: return "application error";
    case errc::no_quorum: return "no quorum";
    case errc::lease_ended: return "lease ended";
    case errc::withdrawn: return "segment withdrawn";
    case errc::peer_restarted: return "peer restarted";
  }
  return "unknown error";
}

}  // namespace adverb
