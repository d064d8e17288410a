// The periods that have been in force, which bound what can have gone unsampled.
#pragma once

// Any thread may call it. It writes only when a period has changed.
void periods_show(void);
