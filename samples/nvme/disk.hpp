#pragma once

#include <adverb/adverb.hpp>

#include <cstdint>
#include <string>

#include "nvme/io_command.hpp"

namespace nvme {

/// The file or block device that is exported.
class disk {
 public:
  /// A block device is claimed for writing, so one that is mounted here is refused.
  /// Errors: those of opening it; invalid_argument, for another kind of file or one without a
  /// block.
  static adverb::result<disk> open(const std::string& path, bool read_only);

  [[nodiscard]] const disk_shape& shape() const noexcept { return shape_; }
  /// Opens the very same file again, whatever has become of its name.
  [[nodiscard]] adverb::result<adverb::file_descriptor> reopen() const;

 private:
  disk(adverb::file_descriptor file, disk_shape shape) : file_(std::move(file)), shape_(shape) {}

  adverb::file_descriptor file_;
  disk_shape shape_;
};

/// One reactor's way to the disk.
///
/// Linux reports a failed writeback to only one `fsync` of each open file, and then takes the lost
/// pages for clean. So each reactor opens the file for itself, syncs it once at a time, and
/// remembers a failure.
class disk_access {
 public:
  /// Throws `adverb::exception`.
  explicit disk_access(const disk& whole) : file_(whole.reopen().value()), shape_(whole.shape()) {}

  [[nodiscard]] int fd() const noexcept { return file_.get(); }
  [[nodiscard]] const disk_shape& shape() const noexcept { return shape_; }

  /// Returns once all that any reactor wrote before the call is on the device. Calls that wait
  /// together share one `fsync`. After one has failed, all do.
  adverb::task<adverb::result<void>> sync();

 private:
  adverb::file_descriptor file_;
  disk_shape shape_;
  adverb::mutex syncing_;
  /// The serial numbers of the last `fsync` that began, and of the last one that ran to its end.
  std::uint64_t last_begun_ = 0;
  std::uint64_t last_ended_ = 0;
  adverb::result<void> health_;
};

}  // namespace nvme
