#include "nvme/disk.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <bit>
#include <cerrno>

namespace nvme {

using adverb::error;
using adverb::result;

result<disk> disk::open(const std::string& path, bool read_only) {
  const auto failed = [&](const error& why) {
    return why.with_operation("export").with_peer(path);
  };
  // O_EXCL affects only a block device. O_NONBLOCK prevents a FIFO from blocking the call.
  const int mode = read_only ? O_RDONLY : O_RDWR | O_EXCL;
  adverb::file_descriptor file{::open(path.c_str(), mode | O_NONBLOCK | O_CLOEXEC)};
  struct stat about = {};
  if (!file || ::fstat(file.get(), &about) != 0) return failed(error::from_errno(errno, ""));

  auto bytes = static_cast<std::uint64_t>(about.st_size);
  unsigned block_bytes = 512;
  if (S_ISBLK(about.st_mode)) {
    int is_protected = 0;
    if (::ioctl(file.get(), BLKGETSIZE64, &bytes) != 0 ||
        ::ioctl(file.get(), BLKSSZGET, &block_bytes) != 0 ||
        ::ioctl(file.get(), BLKROGET, &is_protected) != 0) {
      return failed(error::from_errno(errno, ""));
    }
    if (is_protected != 0 && !read_only) return failed(error::from_errno(EROFS, ""));
  } else if (!S_ISREG(about.st_mode)) {
    return failed(error{adverb::errc::invalid_argument}.with_cause(
        "it is neither a regular file nor a block device"));
  }
  if (bytes < block_bytes) {
    return failed(error{adverb::errc::invalid_argument}
                      .with_cause("it is smaller than a block of {} bytes", block_bytes)
                      .with_remedy("give it its size first, as with truncate -s 1G"));
  }
  const auto shift = static_cast<std::uint8_t>(std::countr_zero(block_bytes));
  return disk{std::move(file), {bytes >> shift, shift, read_only}};
}

result<adverb::file_descriptor> disk::reopen() const {
  const std::string path = fmt::format("/proc/self/fd/{}", file_.get());
  adverb::file_descriptor again{
      ::open(path.c_str(), (shape_.read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC)};
  if (!again) return error::from_errno(errno, "open the disk again, as").with_peer(path);
  return again;
}

adverb::task<result<void>> disk_access::sync() {
  // Some read-only file systems do not support fsync.
  if (shape_.read_only) co_return {};
  // An fsync that is already running may have begun before the caller's writes finished.
  const std::uint64_t needed = last_begun_ + 1;
  ADVERB_CO_TRY(const adverb::mutex::guard lock, co_await syncing_.lock());
  if (health_ && last_ended_ < needed) {
    const std::uint64_t serial = ++last_begun_;
    const result<void> synced = co_await adverb::fsync(fd());
    // In these cases the fsync never ran. EAGAIN means that no worker thread could be started.
    if (synced == adverb::errc::cancelled || (!synced && synced.error().system_code() == EAGAIN)) {
      co_return synced;
    }
    last_ended_ = serial;
    health_ = synced;
  }
  co_return health_;
}

}  // namespace nvme
