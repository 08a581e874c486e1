/* Opens a suite's folder, and names its parts. */
#include "tool/driver/suite/folder.h"

#include <math.h>

#include "tool/base/files.h"
#include "tool/driver/suite/catalogue.h"

const char *in_folder(const struct folder *folder, const char *path)
{
    return format("%s/%s", folder->path, path);
}

const char *workload_path(const char *name)
{
    return format("workloads/%s", name);
}

const char *execution_path(const json_t *planned)
{
    return format("%s/%03.0f", workload_path(member_text(planned, "workload")),
                  member_number(planned, "index"));
}

json_t *planned_for(const struct folder *folder, const json_t *workload)
{
    json_t *own = json_array();
    document_each (planned, json_object_get(folder->manifest, "order")) {
        if (member_is(planned, "workload", member_text(workload, "name")))
            json_array_append(own, planned);
    }
    return own;
}

/* Paths are made from these names, so that a forged manifest cannot lead outside the folder. */
static bool is_sound(json_t *manifest)
{
    bool is_fine = json_array_size(json_object_get(manifest, "workloads")) > 0 &&
                   json_is_array(json_object_get(manifest, "order"));
    document_each (workload, json_object_get(manifest, "workloads"))
        is_fine &= !name_problem(member_text(workload, "name"));
    document_each (planned, json_object_get(manifest, "order")) {
        const char *lane = member_text(planned, "lane");
        is_fine &= !name_problem(member_text(planned, "workload")) &&
                   member_number(planned, "index") >= 0 && (!lane || lane_named(lane));
    }
    return is_fine;
}

struct folder folder_open(const char *path)
{
    struct folder folder = {path};
    const char *file = in_folder(&folder, MANIFEST_FILE);
    if (file_size(file) < 0)
        fail("%s is a directory, but no suite's: it has no " MANIFEST_FILE, path);
    json_error_t error;
    folder.manifest = json_load_file(file, 0, &error);
    if (!folder.manifest)
        fail("%s, line %d: %s", file, error.line, error.text);
    double schema = member_number(folder.manifest, "schema");
    if (schema > SUITE_SCHEMA)
        fail("%s has schema %g, and this Sonde reads up to %d; use a newer Sonde", file, schema,
             SUITE_SCHEMA);
    if (isnan(schema) || !is_sound(folder.manifest))
        fail("%s is damaged, or no suite's manifest", file);
    return folder;
}
