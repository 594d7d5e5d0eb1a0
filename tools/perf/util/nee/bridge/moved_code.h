/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A recording names its stored code by absolute path, as PLACE/NAME.code/FOLDER/FILE. This lets
 * perf's readers find that code once the recording and its folder have been moved.
 */
#ifndef PERF_NEE_BRIDGE_MOVED_CODE_H
#define PERF_NEE_BRIDGE_MOVED_CODE_H

/* Call it for each recording, before its header is read. */
void nee_note_recording(const char *path);

/*
 * Returns the path of the file beside that recording, for the caller to free; or NULL if
 * @path is not of stored code, still leads to a file, or has no counterpart there.
 */
char *nee_find_moved_code(const char *path);

#endif
