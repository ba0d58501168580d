#include "symbols/frames.h"

void source_frames_deinit(source_frames *frames)
{
    ARRAY_EACH (frame, *frames) {
        free(frame->symbol);
        free(frame->file);
    }
    free(frames->items);
    *frames = (source_frames){0};
}
