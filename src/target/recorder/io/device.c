/* What a file lies on, from its file system and from sysfs. */
#include "target/recorder/io/device.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <stdatomic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "core/small_file.h"
#include "target/recorder/own_work.h"

/* What linux/magic.h lacks, or has only of late. */
enum {
    LUSTRE_MAGIC = 0x0BD00BD0,
    GPFS_MAGIC = 0x47504653
};
static const uint32_t CIFS_MAGIC = 0xFF534D42;
static const uint32_t SMB2_MAGIC = 0xFE534D42;
static const uint32_t CEPH_MAGIC = 0x00C36400;

static enum io_device device_of_file_system(uint32_t type)
{
    const uint32_t in_memory[] = {TMPFS_MAGIC,        RAMFS_MAGIC, HUGETLBFS_MAGIC,
                                  PROC_SUPER_MAGIC,   SYSFS_MAGIC, CGROUP_SUPER_MAGIC,
                                  CGROUP2_SUPER_MAGIC};
    const uint32_t remote[] = {NFS_SUPER_MAGIC, CIFS_MAGIC,   SMB2_MAGIC, CEPH_MAGIC,
                               V9FS_MAGIC,      LUSTRE_MAGIC, GPFS_MAGIC, AFS_FS_MAGIC};
    for (size_t i = 0; i < COUNT_OF(in_memory); i++) {
        if (type == in_memory[i])
            return IO_DEVICE_MEMORY;
    }
    for (size_t i = 0; i < COUNT_OF(remote); i++) {
        if (type == remote[i])
            return IO_DEVICE_NETWORK;
    }
    return IO_DEVICE_UNKNOWN;
}

/* A partition has no queue of its own, but lies in its disk's folder. */
static enum io_device device_of_disk(dev_t disk)
{
    for (int is_partition = 0; is_partition <= 1; is_partition++) {
        char path[80];
        char text[4];
        snprintf(path, sizeof path, "/sys/dev/block/%u:%u/%squeue/rotational", major(disk),
                 minor(disk), is_partition ? "../" : "");
        if (small_file_read(path, text, sizeof text) > 0)
            return text[0] == '0' ? IO_DEVICE_SSD : IO_DEVICE_HDD;
    }
    return IO_DEVICE_UNKNOWN;
}

static enum io_device device_of_characters(dev_t device)
{
    unsigned kind = major(device);
    bool is_pty =
        kind >= UNIX98_PTY_SLAVE_MAJOR && kind < UNIX98_PTY_SLAVE_MAJOR + UNIX98_PTY_MAJOR_COUNT;
    if (kind == TTY_MAJOR || kind == TTYAUX_MAJOR || is_pty)
        return IO_DEVICE_TERMINAL;
    return kind == MEM_MAJOR ? IO_DEVICE_MEMORY : IO_DEVICE_UNKNOWN;
}

enum io_device recorder_device_of(int descriptor, const struct stat *status)
{
    /* A disk's number, and in the lowest byte its answer. */
    static _Atomic uint64_t known[8];
    if (S_ISSOCK(status->st_mode))
        return IO_DEVICE_NETWORK;
    if (S_ISFIFO(status->st_mode))
        return IO_DEVICE_PIPE;
    if (S_ISCHR(status->st_mode))
        return device_of_characters(status->st_rdev);

    dev_t disk = S_ISBLK(status->st_mode) ? status->st_rdev : status->st_dev;
    struct statfs system;
    if (major(disk) == UNNAMED_MAJOR)
        return fstatfs(descriptor, &system) == 0 ? device_of_file_system((uint32_t)system.f_type)
                                                 : IO_DEVICE_UNKNOWN;
    _Atomic uint64_t *place = &known[(major(disk) + minor(disk)) % COUNT_OF(known)];
    uint64_t answer = *place;
    if (answer >> CHAR_BIT != disk)
        *place = answer = (uint64_t)disk << CHAR_BIT | device_of_disk(disk);
    return (enum io_device)(uint8_t)answer;
}

static int open_folder_of(const char *path)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)MIN(slash + 1 - path, PATH_MAX) : 0,
             path);
    return open(folder, O_PATH | O_CLOEXEC);
}

enum io_device device_of_path(const char *path)
{
    OWN_WORK();
    int descriptor = open(path, O_PATH | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT && path[0])
        descriptor = open_folder_of(path);
    if (descriptor < 0)
        return IO_DEVICE_UNKNOWN;
    struct stat status;
    enum io_device device = fstat(descriptor, &status) == 0
                                ? recorder_device_of(descriptor, &status)
                                : IO_DEVICE_UNKNOWN;
    close(descriptor);
    return device;
}
